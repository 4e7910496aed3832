"""A whole `estimate` call beside its peers. The error is the largest difference from ours."""

import numpy as np
import pytest
from cumulant_peers import higher_spectrum_slices, numba_loop, numpy_products, region
from scipy.signal import correlate

from scantid import cumulants

N = 1_000_000
X = np.random.default_rng(0).exponential(size=N)


@pytest.mark.parametrize("who", ["scantid", "dgemm", "NumPy", "Numba", "higher-spectrum"])
@pytest.mark.parametrize("max_lag", [8, 16, 32])
def test_cumulants_and_peers(measure, max_lag, who):
    group, ours = f"cumulants, order 4, max_lag = {max_lag}", cumulants.estimate(X, 4, max_lag)
    if who == "scantid":
        measure(group, who, lambda: cumulants.estimate(X, 4, max_lag))
    elif who == "dgemm":
        square = np.ones((2000, 2000))
        scale = N * len(region(max_lag)) / len(square) ** 3
        measure(
            group, "as many multiply-adds at dgemm's rate", lambda: square @ square, scale=scale
        )
    elif who == "higher-spectrum":
        slices = [(0, 0), (max_lag // 2, 1), (max_lag, max_lag // 2)]
        scale = (max_lag + 1) * (max_lag + 2) / 2 / len(slices)

        def error(found):
            return max(
                abs(row[-1] - ours[max_lag, *at]) for row, at in zip(found, slices, strict=True)
            )

        name = "higher-spectrum, scaled from 3 slices"
        assert (
            measure(group, name, lambda: higher_spectrum_slices(X, max_lag, slices), error, scale)
            < 1e-3
        )
    else:
        peer = {"NumPy": numpy_products, "Numba": numba_loop}[who]
        assert (
            measure(group, who, lambda: peer(X, max_lag), lambda c: abs(c - ours.values).max())
            < 1e-9
        )


SHAPES = {
    "order 4, max_lag 16": (X, 4, 16, {}),
    "int16": ((1000 * X).astype(np.int16), 4, 16, {}),
    "complex (8 times the sums)": (X + 1j * X[::-1], 4, 16, {}),
    "segments of 128": (X, 4, 16, {"segment": 128}),
    "segments of 4,096, half overlapping": (X, 4, 16, {"segment": 4096, "overlap": 0.5}),
    "N = 1,000": (X[:1000], 4, 16, {}),
    "N = 20,000, max_lag 100": (X[:20_000], 4, 100, {}),
    "max_lag 100": (X, 4, 100, {}),
    "order 3, max_lag 16": (X, 3, 16, {}),
    "order 3, max_lag 128": (X, 3, 128, {}),
    "order 2, max_lag 16": (X, 2, 16, {}),
}


@pytest.mark.parametrize("name", SHAPES)
def test_cumulant_shapes(measure, name):
    *arguments, options = SHAPES[name]
    measure("cumulants, other shapes", name, lambda: cumulants.estimate(*arguments, **options))


@pytest.mark.parametrize("who", ["scantid", "scipy.signal.correlate"])
@pytest.mark.parametrize("max_lag", [500, 700, 100_000])
def test_cumulants_at_long_lags(measure, max_lag, who):
    def call():
        if who == "scantid":
            return cumulants.estimate(X, 2, max_lag).values
        return correlate(X - X.mean(), X - X.mean())[N - 1 : N + max_lag] / N

    exact = (X[:-max_lag] - X.mean()) @ (X[max_lag:] - X.mean()) / N
    assert (
        measure(f"order 2, max_lag = {max_lag:,}", who, call, lambda c: abs(c[-1] - exact)) < 1e-12
    )
