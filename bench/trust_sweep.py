"""How often a fit's verdict and intervals are wrong, for each kind of record.

    python bench/trust_sweep.py [RECORDS [SEED [WORD ...]]]

A sound record should be trusted, and its 95% intervals should cover the taps. A flawed one should
not be; it is missed if it is. Words pick the kinds whose names hold them.
"""

import sys
import warnings
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from sensor_records import FLAWED, SOUND

MOST_FALSE_ALARMS = 0.002


def outcomes(make, kind, records, seed):
    """The case and the fit of each record; None for one that was refused."""
    warnings.simplefilter("ignore")
    for k in range(records):
        case = make(np.random.default_rng([seed, zlib.crc32(kind.encode()), k]))
        case.options["workers"] = 1
        try:
            yield case, case.fit()
        except ValueError:
            yield case, None


def sound(records, seed, kind):
    alarms, refused, taps, gains = Counter(), 0, [], []
    for case, fit in outcomes(SOUND[kind], kind, records, seed):
        if fit is None:
            refused += 1
        elif not fit.trusted:
            alarms[next(iter(fit.checks))] += 1
        else:
            taps.append(np.mean(np.abs(fit.theta - case.taps) < 1.96 * fit.stderr))
            gains.append(abs((fit.theta - case.taps).sum()) < 1.96 * fit.cov.sum() ** 0.5)
    which = ", ".join(f"{name} {count}" for name, count in alarms.items())
    row = f"{alarms.total()} | {refused} | {np.mean(taps):.1%} | {np.mean(gains):.1%} | {which}"
    return alarms.total(), records - refused, f"| {kind} | {row} |"


def flawed(records, seed, kind):
    (name, make), count = FLAWED[kind], Counter()
    for case, fit in outcomes(make, kind, records, seed):
        if fit is None:
            count["refused"] += 1
        elif fit.trusted:
            count["missed"] += 1
            count["wrong"] += bool(np.any(np.abs(fit.theta - case.taps) > 4.5 * fit.stderr))
        else:
            count["named"] += name in fit.checks and not fit.checks[name].passed
            count["first"] += next(iter(fit.checks)) == name
    figures = (str(count[each]) for each in ("missed", "wrong", "refused", "named", "first"))
    return f"| {kind} | {name} | {' | '.join(figures)} |"


def main(records=1000, seed=0, *words):
    records, seed = int(records), int(seed)
    picked = [
        [k for k in kinds if not words or any(w in k for w in words)] for kinds in (SOUND, FLAWED)
    ]
    alarms = fits = 0
    with ProcessPoolExecutor() as pool:
        print(
            f"| sound, of {records} | false alarms | refused | taps covered | gain covered | by |"
        )
        for some, of, row in pool.map(partial(sound, records, seed), picked[0]):
            alarms, fits = alarms + some, fits + of
            print(row, flush=True)
        few = max(records // 5, 1)
        print(
            f"\n| flawed, of {few} | check | missed | and wrong | refused | named | named first |"
        )
        for row in pool.map(partial(flawed, few, seed), picked[1]):
            print(row, flush=True)
    print(f"\n{alarms} false alarms in {fits} sound fits: {alarms / max(fits, 1):.3%}")
    return alarms > MOST_FALSE_ALARMS * fits


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
