"""The passes that other tools call from C."""

import ctypes
import importlib.util
import subprocess
import sys
import sysconfig
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.extending import get_cython_function_address
from numpy.testing import assert_allclose
from scipy import stats

import scantid
from scantid import kernels

DOWNSTREAM = """
from scantid.kernels cimport moments_pass, moments_size

def moments(const double[::1] x, int order, Py_ssize_t max_lag, double[::1] out):
    cdef int status
    with nogil:
        status = moments_pass(&x[0], x.shape[0], 0.5, order, max_lag, &out[0])
    return status, moments_size(order, max_lag)
"""


def test_the_signatures_stay_as_they_are():
    assert {name: str(capsule).split('"')[1] for name, capsule in kernels.__pyx_capi__.items()} == {
        "likelihood_pass": "int (double const *, unsigned char const *, Py_ssize_t, Py_ssize_t, "
        "Py_ssize_t, double const *, double, double *, double *, double *)",
        "moments_size": "Py_ssize_t (int, Py_ssize_t)",
        "moments_pass": "int (double const *, Py_ssize_t, double, int, Py_ssize_t, double *)",
    }


def test_a_downstream_cython_module_gets_the_moments(tmp_path, rng):
    (tmp_path / "downstream.pyx").write_text(DOWNSTREAM)
    site, headers = Path(scantid.__file__).parents[1], sysconfig.get_path("include")
    linking = ["-undefined", "dynamic_lookup"] * (sys.platform == "darwin")
    for command in (
        [sys.executable, "-m", "cython", "-3", "-I", site, "downstream.pyx"],
        ["cc", "-shared", "-fPIC", *linking, "-I", headers, "downstream.c", "-o", "downstream.so"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)
    spec = importlib.util.spec_from_file_location("downstream", tmp_path / "downstream.so")
    downstream = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(downstream)

    x, out = rng.random(2001), np.zeros(100)
    y = np.append(x - 0.5, np.zeros(5))
    for order in (2, 3, 4):
        region = [t for t in np.ndindex((6,) * (order - 1)) if list(t) == sorted(t, reverse=True)]
        assert downstream.moments(x, order, 5, out) == (0, len(region))
        expected = [y @ np.prod([np.roll(y, -lag) for lag in lags], axis=0) for lags in region]
        assert_allclose(out[: len(region)], expected, atol=1e-11)
    assert downstream.moments(x, 5, 5, out)[0] == downstream.moments(x * np.inf, 2, 5, out)[0] == -2


@pytest.mark.parametrize(("inputs", "taps"), [(2, 3), (5, 1)])
def test_numba_gets_the_likelihood(rng, inputs, taps):
    pointer, size = ctypes.c_void_p, ctypes.c_ssize_t
    signature = ctypes.CFUNCTYPE(
        ctypes.c_int,
        pointer,
        pointer,
        size,
        size,
        size,
        pointer,
        ctypes.c_double,
        pointer,
        pointer,
        pointer,
    )
    likelihood_pass = signature(get_cython_function_address("scantid.kernels", "likelihood_pass"))

    @numba.njit
    def evaluate(u, bits, point):
        value, score, hessian = (
            np.empty(1),
            np.empty_like(point),
            np.empty((len(point), len(point))),
        )
        status = likelihood_pass(
            u.ctypes,
            bits.ctypes,
            len(u),
            inputs,
            taps,
            point.ctypes,
            0.1,
            value.ctypes,
            score.ctypes,
            hessian.ctypes,
        )
        return status, value[0], score, hessian

    u, bits = rng.normal(size=(1000, inputs)), rng.integers(0, 2, 1000, np.uint8)
    rows = np.c_[np.asarray(scantid.lags(u, taps)), np.ones(1000)][taps - 1 :]
    point, sign = rng.normal(size=rows.shape[1]), 2.0 * bits[taps - 1 :] - 1
    t = sign * (rows @ point)
    chance = 0.1 + 0.8 * stats.norm.cdf(t)
    hazard = 0.8 * stats.norm.pdf(t) / chance
    status, value, score, hessian = evaluate(u, bits, point)
    assert status == 0
    assert_allclose(value, np.log(chance).sum())
    assert_allclose(score, (sign * hazard) @ rows)
    assert_allclose(hessian, -(rows.T * hazard * (hazard + t)) @ rows)
    assert evaluate(u, bits + np.uint8(1), point)[0] == -2
