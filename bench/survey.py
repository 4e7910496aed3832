"""Look for slow paths: ``python bench/survey.py`` times many shapes that nothing is tuned to.

The last column divides by the machine's floor for that shape: the larger of reading the inputs
once and, at dgemm's rate, the multiply-adds that the answer needs.
"""

import contextlib
import io
import itertools
import tempfile
import time
import warnings
from functools import partial

import numpy as np

import scantid
from scantid import blind, cli, cumulants, lags
from scantid import quantized as qz
from scantid._kernels import isa

RNG = np.random.default_rng(0)
COMMANDS = [
    "fit --input u --output bit --taps 11 --one-means above",
    "cumulants --column x --max-lag 11",
    "identify --column x --source pam4 --model wiener --taps 3",
    "equalize --column x --source pam4",
]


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


def results_and_commands(u, bits, sensor, received, source):
    fit, likelihood = qz.fit(lags(u, 11), bits, sensor), qz.Likelihood(lags(u, 11), bits, sensor)
    show("predict_proba, N = 3,000,000", lambda: fit.predict_proba(lags(u, 11)), size=16 * len(u))
    for name in ("value", "score", "hessian", "fisher"):
        show(f"Likelihood.{name}", partial(getattr(likelihood, name), fit.theta), 150 * len(u))
    show("select_taps up to 23", lambda: qz.select_taps(u, bits, sensor, 23), 550 * len(u))
    show("of_fir, 300 taps, max_lag 41", lambda: cumulants.of_fir(u[:300], 4, 41))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        show("save and load", lambda: (fit.save("fit.json"), scantid.load("fit.json")))
        table = np.c_[u[:300_007], bits[:300_007], np.resize(received, 300_007)]
        np.savetxt("a.csv", table, ["%.5f", "%d", "%.5f"], ",", header="u,bit,x", comments="")
        np.savez("a.npz", u=table[:, 0], bit=table[:, 1], x=table[:, 2])
        for file, command in itertools.product(["a.csv", "a.npz"], COMMANDS):
            name, *options = command.split()
            show(f"scantid {name} {file}, N = 300,007", partial(quietly, [name, file, *options]))


def quietly(arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        assert cli.main(arguments) == 0


def long_records():
    u = RNG.integers(-100, 100, 100_000_007, np.int8)
    sensor, source = qz.Comparator("above", 0.3, 1.0, 0.05), blind.pam(2)
    bits = qz.simulate(lags(u, 3), [0.01, 0.02, -0.01], sensor, rng=RNG)
    signs = np.where(u[:20_000_003] < 0, -1, 1)
    received = lags(signs, 3) @ [1, 0.4, 0.2] + u[::-1][: len(signs)] / 300
    known = {"channel": lambda w: w @ [1, 0.4, 0.2], "taps": 3, "noise_scale": 0.2}
    for name, call, products in [
        ("fit, N = 1e8, p = 3", partial(qz.fit, lags(u, 3), bits, sensor), 173 * len(u)),
        ("estimate, N = 1e8, max_lag 5", partial(cumulants.estimate, u, 4, 5), 56 * len(u)),
        ("detect, N = 2e7", partial(blind.detect, received, source, **known), 80 * len(signs)),
        ("equalize, N = 2e7", partial(blind.equalize, received, source), 150 * len(signs)),
    ]:
        for workers in (1, 2):
            show(f"{name}, workers={workers}", partial(call, workers=workers), products)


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
    results_and_commands(u, bits, sensor, received, source)
    long_records()
    for name in isa.supported():
        isa.cap(name)
        fit_case(name, 500_009, 11)
        show(f"estimate {name}", lambda: cumulants.estimate(u[:500_009], 4, 13), 500_009 * 560)
        show(f"identify {name}", lambda: blind.identify(received, source, blind.Wiener(3)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
