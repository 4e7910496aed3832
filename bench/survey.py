"""Look for slow paths: ``python bench/survey.py`` times many shapes that nothing is tuned to.

The last column divides by the machine's floor for that shape: the larger of reading the inputs
once and, at dgemm's rate, the multiply-adds that the answer needs.
"""

import time
import warnings

import numpy as np

from scantid import blind, cumulants, lags
from scantid import quantized as qz
from scantid._kernels import isa

RNG = np.random.default_rng(0)


def seconds(call):
    times = []
    while len(times) < 2 or sum(times) < 0.15:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
        if times[0] > 2:
            break
    return min(times)


SQUARE, LONG = np.ones((1500, 1500)), np.ones((4_000_000, 8))
PER_PRODUCT = seconds(lambda: SQUARE @ SQUARE) / len(SQUARE) ** 3
PER_BYTE = seconds(lambda: LONG @ LONG[0]) / LONG.nbytes


def show(name, call, products=0, size=0):
    taken, floor = seconds(call), max(products * PER_PRODUCT, size * PER_BYTE)
    print(f"{name:<52}{1e3 * taken:10.2f} ms" + (f"{taken / floor:9.1f}" if floor > 1e-4 else ""))


def fit_case(name, n, p, true=None, asked=None, layout=None, **options):
    true = true or qz.Comparator("above", 0.3, 1.0, 0.05)
    regressors = lags(RNG.standard_normal(n) * 20, p, initial="zero")
    readings = qz.simulate(regressors, RNG.standard_normal(p) / 20 / p**0.5, true, rng=RNG)
    regressors = layout(np.asarray(regressors)) if layout else regressors
    size = regressors.nbytes if layout else 9 * n
    show(
        f"fit {name}, N = {n:,}, p = {p}",
        lambda: qz.fit(regressors, readings, asked or true, **options),
        n * (p * p / 2 + 6 * p + 150),
        size,
    )


def main():
    for n, p in [
        (100, 1),
        (3000, 7),
        (30_011, 5),
        (30_011, 131),
        (300_007, 37),
        (30_000_000, 1),
        (100_003, 1000),
    ]:
        fit_case("lags", n, p)
    for name, layout in {
        "float32": lambda x: x.astype("f4"),
        "int8": lambda x: x.round().astype("i1"),
        "int64": lambda x: x.round().astype("i8"),
        "byte-swapped": lambda x: x.astype(">f8"),
        "column-major": np.asfortranarray,
        "strided": lambda x: x.repeat(2, axis=1)[:, ::2],
    }.items():
        fit_case(name, 500_009, 11, layout=layout)
    n = 500_009
    for name, flips in {
        "plain": 0.05,
        "NearThreshold": qz.NearThreshold(0.2, 1),
        "FlipCurve": qz.FlipCurve(lambda x: 0.2 / (1 + x * x)),
        "per-sample": RNG.random(n) / 5,
    }.items():
        fit_case(name, n, 11, qz.Comparator("above", 0.3, 1.0, flips))
    fit_case(
        "no flips, estimated", n, 11, qz.Comparator("above", 0.3, 1.0, 0.0), qz.Comparator("above")
    )
    fit_case(
        "Asymmetric()",
        n,
        11,
        qz.Comparator("above", 0.3, 0.4, 0.05),
        qz.Comparator("above", flips=qz.Asymmetric()),
    )
    fit_case("256 levels", n, 11, qz.Quantizer(np.linspace(-4, 4, 255), 0.05, 0.01))
    for options in [
        {"prior": qz.Ridge(1)},
        {"prior": qz.SmoothDecay()},
        {"within": qz.Ball(0.03)},
        {"method": "em"},
    ]:
        fit_case(type(*options.values()).__name__.replace("str", "EM"), n, 11, **options)

    u = RNG.standard_normal(3_000_000)
    sensor = qz.Comparator("above", 0.3, 1.0, 0.05)
    bits = qz.simulate(lags(u, 11), np.ones(11) / 3, sensor, rng=RNG)
    show("simulate, N = 3,000,000", lambda: qz.simulate(lags(u, 11), np.ones(11), sensor, rng=RNG))
    show("is_effective, N = 3,000,000", lambda: qz.is_effective(lags(u, 11), bits))
    separated = lags(u, 11) @ np.ones(11) > 0
    show("is_effective, separated", lambda: qz.is_effective(lags(u, 11), separated))
    for n, order, max_lag in [
        (100, 4, 3),
        (50_021, 4, 13),
        (3_000_000, 4, 1),
        (3_000_000, 3, 37),
        (3_000_000, 2, 77),
    ]:
        points = len(cumulants.estimate(u[:100], order, max_lag).values)
        show(
            f"estimate, N = {n:,}, order {order}, max_lag {max_lag}",
            lambda: cumulants.estimate(u[:n], order, max_lag),
            n * points,
            8 * n,
        )

    for levels, taps, n in [
        (2, 1, 3_000_000),
        (3, 5, 100_003),
        (5, 3, 100_003),
        (2, 12, 20_011),
        (4, 3, 300),
    ]:
        source, weights = blind.pam(levels), (-0.5) ** np.arange(taps)
        received = lags(RNG.choice(source.levels, n), taps) @ weights + 0.1 * u[:n]
        for method in ("map", "viterbi", "inverse")[: 3 if levels == 3 else 1]:
            known = {"taps": taps, "noise_scale": 0.1, "method": method}
            show(
                f"detect {method}, {levels} levels, {taps} taps, N = {n:,}",
                lambda: blind.detect(received, source, lambda w: w @ weights, **known),
                10 * n * levels**taps,
                24 * n,
            )
    source = blind.pam(4)
    received = (
        np.tanh(lags(RNG.choice(source.levels, 30_011), 3) @ [0.25, 0.08, -0.04])
        + 0.02 * u[:30_011]
    )
    for model in (
        blind.Linear(3),
        blind.Wiener(3),
        blind.Hammerstein(3),
        blind.Sandwich(2, 2),
        blind.Network(3, 5),
    ):
        show(f"identify {model}", lambda model=model: blind.identify(received, source, model))
    for method in ("exact", "me", "hme", "backprop"):
        show(
            f"match_cumulants {method}",
            lambda method=method: blind.match_cumulants(
                received, source, blind.Network(3, 5), method=method
            ),
        )
    show("equalize, N = 30,011", lambda: blind.equalize(received, source))
    decided = blind.equalize(received, source).symbols
    show("error_rate, N = 30,011", lambda: blind.error_rate(decided, decided, source))
    for name in isa.supported():
        isa.cap(name)
        fit_case(name, 500_009, 11)
        show(f"estimate {name}", lambda: cumulants.estimate(u[:500_009], 4, 13), 500_009 * 560)
        show(f"identify {name}", lambda: blind.identify(received, source, blind.Wiener(3)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
