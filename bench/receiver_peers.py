"""Receivers that are told the pulse, the rate and 16-QAM. Each returns soft symbols."""

import ctypes
import ctypes.util

import numpy as np
from links import FINE, pulse

ROLL_OFF = 0.25


def liquid(recording):
    """liquid-dsp's symtrack_cccf, at its default bandwidth."""
    library = ctypes.CDLL(ctypes.util.find_library("liquid"))
    library.symtrack_cccf_create.restype = ctypes.c_void_p
    kind, scheme = (
        library.liquid_getopt_str2firfilt(b"rrcos"),
        library.liquid_getopt_str2mod(b"qam16"),
    )
    tracker = ctypes.c_void_p(
        library.symtrack_cccf_create(kind, 2, 7, ctypes.c_float(ROLL_OFF), scheme)
    )
    samples, count = recording.astype(np.complex64), ctypes.c_uint()
    soft = np.empty_like(samples)
    library.symtrack_cccf_execute_block(
        tracker, samples.ctypes, len(samples), soft.ctypes, ctypes.byref(count)
    )
    library.symtrack_cccf_destroy(tracker)
    return soft[: count.value]


def opticommpy(recording):
    """A matched filter, Gardner's loop, CMA and then RDE, and blind phase search."""
    from optic.dsp.carrierRecovery import cpr
    from optic.dsp.clockRecovery import gardnerClockRecovery
    from optic.dsp.core import firFilter, pnorm
    from optic.dsp.equalization import mimoAdaptEqualizer
    from optic.utils import parameters

    def settings(**values):
        found = parameters()
        vars(found).update(values)
        return found

    samples = pnorm(firFilter(pulse(ROLL_OFF)[:: FINE // 2], recording[:, None]))
    samples = pnorm(gardnerClockRecovery(samples, settings(kp=1e-3, ki=1e-6, isNyquist=True)))
    n = len(samples) // 2 - 100
    how = {"alg": ["cma", "rde"], "mu": [2e-3, 3e-4], "L": [n // 5, n - n // 5], "prgsBar": False}
    soft = mimoAdaptEqualizer(samples, settings(nTaps=31, SpS=2, M=16, **how))[:n]
    return cpr(pnorm(soft), param=settings(alg="bps", M=16, N=85, B=64, Ts=1.0)).ravel()


PEERS = {"liquid-dsp": liquid, "OptiCommPy": opticommpy}
