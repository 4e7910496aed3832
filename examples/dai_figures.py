"""Redraw Figures 1 to 3 of Dai: ``python examples/dai_figures.py [FOLDER [RUNS]]``.

The paper gives no taps or noise level; these are 0.5, 0.3, 0.15, 0.05 and 30 dB. Its learning
curves show an output error that a blind method cannot see, so these show each method's objective.
"""

import sys
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from scantid import FitWarning, blind, lags

SOURCE, STEPS = blind.Source([0, 1, 2, 3]), 500


def transmit(seed):
    rng = np.random.default_rng(seed)
    sent = rng.choice(SOURCE.levels, 10_000)
    s = lags(sent, 4) @ [0.5, 0.3, 0.15, 0.05] - 1.5
    clean = 2 * s / (1 + s * s)
    return sent, rng.normal(clean, clean.std() / 10**1.5)


def sequences():
    sent, received = transmit(0)
    found = blind.identify(received, SOURCE, blind.Network(4, 6)).equalize(received)
    mirrored = np.mean(found.symbols == sent) < 0.5  # no blind method can tell
    soft, symbols = (3 - each if mirrored else each for each in (found.soft, found.symbols))
    curves = {
        "(a) sent": sent,
        "(b) received": received,
        "(c) equalised": soft,
        "(d) decided": symbols,
    }
    figure, column = plt.subplots(4, figsize=(8, 6), sharex=True, layout="constrained")
    for axes, (title, curve) in zip(column, curves.items(), strict=True):
        axes.step(range(100), curve[1000:1100], where="mid", linewidth=1)
        axes.set_title(title, loc="left")
    column[-1].set_xlabel("symbol")
    return figure


def learning_curve(method, hidden, runs):
    """The mean objective at each iteration, and the mean true misfit at the end."""
    model, curves, misfits = blind.Network(4, hidden), [], []
    for seed in range(runs):
        fit = blind.match_cumulants(
            transmit(seed)[1], SOURCE, model, method=method, complete=False, rng=seed
        )
        curve = [step.objective for step in fit.history]
        curves.append(np.pad(curve, (0, STEPS + 1 - len(curve)), "edge"))
        misfits.append(fit.cumulant_misfit)
    return np.mean(curves, axis=0), np.mean(misfits)


def sizes(curves):
    figure, grid = plt.subplots(2, 2, figsize=(9, 6), layout="constrained")
    for axes, letter, (method, hidden) in zip(grid.flat, "abcd", curves, strict=False):
        axes.plot(curves[method, hidden][0][:30], "o-", markersize=3)
        axes.set_title(f"({letter}) {method.upper()}, {hidden} units", loc="left")
        axes.set(
            xlabel="iteration", ylabel="negative log-likelihood" if method == "me" else "own misfit"
        )
    return figure


def race(curves):
    figure, axes = plt.subplots(figsize=(7, 4.5), layout="constrained")
    for method, name in [("backprop", "(a) back-propagation"), ("hme", "(b) HME")]:
        curve, misfit = curves[method, 6]
        axes.loglog(
            range(1, STEPS + 2), curve, label=f"{name}; true misfit at the end {misfit:.0%}"
        )
    axes.set(xlabel="iteration", ylabel="each method's own relative misfit", title="6 units")
    axes.legend(frameon=False)
    return figure


if __name__ == "__main__":
    warnings.simplefilter(
        "ignore", FitWarning
    )  # without completion, the paper's fits are not trusted
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else 40
    cases = [("hme", 6), ("hme", 8), ("hme", 12), ("me", 6), ("backprop", 6)]
    curves = {case: learning_curve(*case, runs) for case in cases}
    for number, figure in enumerate([sequences(), sizes(curves), race(curves)], 1):
        figure.savefig(folder / f"dai-{number}.png", dpi=150)
