"""How well fits find random plants: ``plant_accuracy.py [COUNT [SEED]]``."""

import sys
import warnings

import numpy as np
import plants

from scantid import FitWarning, lags
from scantid import quantized as qz

SENSOR = qz.Comparator("above", noise_scale=1.0)
SAME_HEIGHT = 0.5  # of log-likelihood


def trial(rng, order):
    record = plants.random_record(rng, order)
    fits = {
        "rational": qz.fit(record.term, record.bits, SENSOR),
        "select_model": qz.select_model(record.u, record.bits, SENSOR),
        "300 taps": qz.fit(lags(record.u, 300), record.bits, SENSOR, prior=qz.SmoothDecay()),
    }
    told = qz.fit(record.term, record.bits, SENSOR, start=record.theta)
    gain, outcomes = record.b.sum() / record.a.sum(), {}
    for name, fit in fits.items():
        response = fit.response()
        covers = abs(response.gain - gain) < 1.96 * response.gain_stderr
        outcomes[name] = record.error(response), fit.trusted, covers
    return fits["rational"].loglik > told.loglik - SAME_HEIGHT, outcomes


def main(count=200, seed=0):
    warnings.simplefilter("ignore", FitWarning)
    trials = [trial(np.random.default_rng([seed, k]), k % 4 + 1) for k in range(count)]
    print(f"{sum(top for top, _ in trials)} of {count} reach the maximum of a start from the truth")
    print(f"{'':14}{'median error':>14}{'worst':>8}{'trusted':>9}{'gain covered':>14}")
    for name in trials[0][1]:
        errors, trusted, covers = np.array([outcomes[name] for _, outcomes in trials], float).T
        share = covers[trusted > 0].mean()
        print(
            f"{name:14}{np.median(errors):14.1%}{errors.max():8.1%}{trusted.sum():9.0f}{share:14.1%}"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
