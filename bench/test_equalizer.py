"""A whole `equalize` call beside OptiCommPy. The error is the share of wrong symbols."""

import numpy as np
import pytest

from scantid import blind

N, SOURCE = 1_000_000, blind.qam(16)
RNG = np.random.default_rng(0)
SENT = RNG.choice(SOURCE.levels, N)
RECEIVED = np.convolve(SENT, [0.1 + 0.05j, 1, 0.3 - 0.2j, -0.1j], "same") / np.sqrt(11.5)
RECEIVED += RNG.normal(0, 0.07, (N, 2)) @ [1, 1j]


def opticommpy(domain):
    from optic.dsp.equalization import mimoAdaptEqualizer
    from optic.utils import parameters

    settings = parameters()
    vars(settings).update(nTaps=31, SpS=1, M=16, alg=["cma", "rde"], mu=[2e-3, 2e-4])
    vars(settings).update(L=[N // 10, N - N // 10], prgsBar=False, domain=domain)
    return mimoAdaptEqualizer(RECEIVED[:, None], settings)


def peer_error(output):
    """After its start-up, and granted the phase and gain that it does not find."""
    output = output.ravel()[N // 5 : N - 1000].astype(complex)
    output *= np.exp(-1j * np.angle(-np.mean(output**4)) / 4) * np.sqrt(10) / output.std()
    real, imag = (np.clip(2 * np.floor(part / 2) + 1, -3, 3) for part in (output.real, output.imag))
    return blind.error_rate(real + 1j * imag, SENT[N // 5 :], SOURCE)


@pytest.mark.parametrize("who", ["scantid", "time", "freq"])
def test_equalize(measure, who):
    group = "equalize, 16-QAM, 31 taps, N = 1,000,000"
    if who == "scantid":
        call = lambda: blind.equalize(RECEIVED, SOURCE)  # noqa: E731
        assert (
            measure(group, who, call, lambda found: blind.error_rate(found.symbols, SENT, SOURCE))
            < 0.01
        )
    else:
        measure(group, f"OptiCommPy, {who} domain", lambda: opticommpy(who), peer_error)


@pytest.mark.parametrize(
    ("n", "taps", "nonlinear_taps"), [(10_000, 31, 0), (N, 201, 0), (N, 31, 5)]
)
def test_equalize_shapes(measure, n, taps, nonlinear_taps):
    def call():
        return blind.equalize(RECEIVED[:n], SOURCE, taps=taps, nonlinear_taps=nonlinear_taps)

    name = f"N = {n:,}, {taps} taps, {nonlinear_taps} nonlinear"
    assert (
        measure(
            "equalize, other shapes",
            name,
            call,
            lambda found: blind.error_rate(found.symbols, SENT[:n], SOURCE),
        )
        < 0.01
    )
