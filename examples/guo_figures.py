"""Redraw Figures 1 to 3 of Guo et al. (2024): ``python examples/guo_figures.py [FOLDER]``."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from scantid import quantized as qz

THETA = np.array([-1.0, 0.0, 1.0])


def sensor(flips):
    return qz.Comparator("below", threshold=1.0, noise_scale=1.0, flips=flips)


def likelihoods(rng):
    """Constant flips, however rare, bend the log-likelihood away from concave."""
    figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
    rows, grid = rng.standard_normal((20, 1)), np.linspace(-4, 4, 201)
    bits = qz.simulate(rows, [1], sensor(0.0), rng=rng)
    cases = {"no flips": 0.0, "q = 0.01": 0.01, "q = 0.1 exp(-x²/2)": qz.NearThreshold(0.1, 0.5)}
    for label, flips in cases.items():
        likelihood = qz.Likelihood(rows, bits, sensor(flips))
        axes.plot(grid, [likelihood.value([theta]) for theta in grid], label=label)
    axes.set(xlabel="θ", ylabel="log-likelihood", title="20 samples, θ = 1")
    axes.legend(frameon=False)
    return figure


def iterates(rows, bits, assumed, start, steps):
    fit = qz.fit(rows, bits, assumed, method="em", start=start)
    return np.array([fit.history[min(k, len(fit.history) - 1)].theta for k in range(steps + 1)])


def draw_iterates(axes, path):
    for tap, true in enumerate(THETA):
        axes.plot(path[:, tap], color=f"C{tap}", linewidth=1)
        axes.axhline(true, color=f"C{tap}", linestyle=":", linewidth=1)
    axes.set(xlabel="iteration", xlim=(0, len(path) - 1))


def convergence(rng):
    """Algorithm 1 reaches the same estimate from any start."""
    figure, row = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    cases = {"q = exp(-x²) / 8": qz.NearThreshold(1 / 8, 1), "q = 0.2": 0.2}
    for axes, (title, flips), steps in zip(row, cases.items(), [60, 600], strict=True):
        rows = rng.standard_normal((1000, 3))
        bits = qz.simulate(rows, THETA, sensor(flips), rng=rng)
        for start in 3 * rng.standard_normal((5, 3)):
            draw_iterates(axes, iterates(rows, bits, sensor(flips), start, steps))
        axes.set_title(title)
    row[0].set_ylabel("taps (dotted: the truth)")
    return figure


def bias(rng):
    """A fit that ignores flips is biased."""
    figure, row = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    true = sensor(qz.NearThreshold(0.1, 0.5))
    records = [
        (rows, qz.simulate(rows, THETA, true, rng=rng))
        for rows in rng.standard_normal((100, 1000, 3))
    ]
    for axes, title, assumed in zip(
        row, ["flips ignored", "Algorithm 1"], [sensor(0.0), true], strict=True
    ):
        draw_iterates(
            axes, np.mean([iterates(*each, assumed, [0, 0.5, 0], 30) for each in records], axis=0)
        )
        axes.set_title(f"{title}, mean of 100 records")
    row[0].set_ylabel("taps (dotted: the truth)")
    return figure


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    for number, draw in enumerate([likelihoods, convergence, bias], 1):
        draw(np.random.default_rng(number)).savefig(folder / f"guo-{number}.png", dpi=150)
