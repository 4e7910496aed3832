"""The error rate of each blind method on random channels: ``python bench/blind_accuracy.py``."""

import warnings
from functools import partial
from multiprocessing import Pool

import numpy as np
from channels import FAMILIES, SOURCE, link, main_tap, spread

from scantid import blind

CHANNELS, SYMBOLS = 40, 10_000
NETWORK = blind.Network(4, 6)
PAPER = {
    f"{method.upper()}, {'completed' if complete else 'alone'}": partial(
        blind.match_cumulants, model=NETWORK, method=method, complete=complete
    )
    for method in ("me", "hme")
    for complete in (False, True)
}


def draw(family, seed):
    rng = np.random.default_rng([list(FAMILIES).index(family), 1000 + seed])
    channel = family(rng)
    return channel, *link(rng, channel, SYMBOLS, [20, 30][seed % 2])


def error_rates(family, seed):
    """The floor, then each method's rate."""
    warnings.simplefilter("ignore")
    channel, sent, received, noise = draw(family, seed)
    own = [
        partial(each, model=FAMILIES[family]) for each in (blind.match_cumulants, blind.identify)
    ]
    found = [blind.detect(received, SOURCE, channel, taps=4, noise_scale=noise)]
    found += [method(received, SOURCE).equalize(received) for method in [*PAPER.values(), *own]]
    return [blind.error_rate(each.symbols, sent, SOURCE) for each in found], found[-1].trusted


def race(family, seed):
    """For ME and HME: iterations to 90% of their own gain, and the true misfit; then backprop's."""
    warnings.simplefilter("ignore")
    received, row = draw(family, seed)[2], []
    for method in ("me", "hme", "backprop"):
        fit = blind.match_cumulants(received, SOURCE, NETWORK, method=method, complete=False)
        curve = np.array([step.objective for step in fit.history])
        row += [
            np.argmax(curve <= 0.1 * curve[0] + 0.9 * curve[-1]),
            np.argmax(np.append(curve, 0) < 0.1),
            fit.cumulant_misfit,
        ]
    return row


if __name__ == "__main__":
    with Pool() as pool:
        print(
            "| channel | known |", " | ".join(PAPER), "| exact | `identify` | failed yet trusted |"
        )
        for family in FAMILIES:
            runs = pool.map(partial(error_rates, family), range(CHANNELS))
            rates, trusted = (np.array(each) for each in zip(*runs, strict=True))
            failed = rates > 1.25 * rates[:, :1] + 0.002
            cells = [
                f"{100 * rate:.1f} ({100 * share:.0f})"
                for rate, share in zip(np.median(rates, 0), failed.mean(0), strict=True)
            ]
            print(
                "|",
                family.__name__,
                "|",
                cells[0][:-4],
                "|",
                " | ".join(cells[1:]),
                "|",
                (failed[:, -1] & trusted).sum(),
                "|",
            )
        races = pool.starmap(
            race, [(family, seed) for family in (main_tap, spread) for seed in range(20)]
        )
    print("median iterations to 90% of the gain, and to an objective under 0.1; true misfit")
    for method, row in zip(
        ("me", "hme", "backprop"), np.median(races, 0).reshape(3, 3), strict=True
    ):
        print(method, row.round(3))
