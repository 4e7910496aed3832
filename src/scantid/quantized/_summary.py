"""A fit in words and a table."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from scantid._arrays import Floats, as_number
from scantid._terms.structure import Structure
from scantid.quantized._response import Response

ANY, POSITIVE = (-np.inf, np.inf), (0, np.inf)
# Of the sensor's fields. The others are rates.
RANGES = {"threshold": ANY, "offset": ANY, "noise_scale": POSITIVE, "hysteresis": POSITIVE}


def summary_of(fit: Any, dt: float | None) -> str:
    """What `Fit.summary` returns."""
    names = [name for each in fit.structure.values() for name in each.names()]
    rows = [(*row, ANY) for row in zip(names, fit.theta.real, fit.stderr, strict=True)]
    if np.iscomplexobj(fit.theta):
        rows = [
            (f"{name} {part}", getattr(value, part), error / np.sqrt(2), ANY)
            for name, value, error in zip(names, fit.theta, fit.stderr, strict=True)
            for part in ("real", "imag")
        ]
    plants = {
        label: fit.response(k) for k, (label, form, _) in enumerate(fit._paths()) if form.poles
    }
    rows += [(f"{name} gain", each.gain, each.gain_stderr, ANY) for name, each in plants.items()]
    for name, error in fit.sensor_stderr.items():
        rows.append((name, fit.sensor._estimate(name), error, RANGES.get(name, (0, 1))))
    width = max(len(row[0]) for row in rows)
    heads = "".join(f"{head:>13}" for head in ("estimate", "stderr", "2.5%", "97.5%"))
    lines = [
        *[_described(fit.structure.values())]
        * bool(plants or fit.candidates or len(fit.structure) > 1),
        str(fit.sensor),
        f"{fit.n_samples:,} samples, log-likelihood {fit.loglik:.4f}, {fit.cov_kind} "
        f"covariance, {'converged' if fit.converged else 'NOT CONVERGED'}",
        *["Taps and threshold are in units of the noise."] * fit.relative,
        *fit._verdict_lines(),
        "",
        " " * width + heads,
    ]
    for name, value, error, bounds in rows:
        numbers = [error, *(value + error * quantiles(0.95)).clip(*bounds)]
        rest = "".join(f"{number:13.6g}" for number in numbers)
        rest = "   at its bound" if np.isnan(error) else rest
        lines.append(f"{name:<{width}}{value:13.6g}{rest}")
    for name, each in plants.items():
        lines += ["", f"From {name}: {_in_time(each, dt)}."]
    if fit.candidates[1:]:
        lines += ["", "Runners-up, by how much worse their BIC is:"]
    for other in fit.candidates[1:]:
        failed = f"; it fails {', '.join(other.failed)}" * bool(other.failed)
        lines.append(f"{other.bic:+10.1f}  {_described(other.terms)}{failed}")
    return "\n".join(lines)


def _described(forms: Iterable[Structure]) -> str:
    return " + ".join(map(str, forms))


def _in_time(response: Response, dt: float | None) -> str:
    unit, dt = ("samples", 1.0) if dt is None else ("s", as_number(dt, "dt", positive=True))
    words = [f"a dead time of {dt * response.delay:.4g} {unit}"] * bool(response.delay)
    for pole in response.poles[response.poles.imag >= 0]:
        turn = abs(np.angle(pole))
        period = f" that rings every {2 * np.pi * dt / turn:.4g} {unit}" if turn else ""
        words.append(f"a time constant of {-dt / np.log(abs(pole) or 1e-300):.4g} {unit}{period}")
    return "; ".join(words)


def quantiles(level: float) -> Floats:
    """The normal ones that hold this share between them."""
    from statistics import NormalDist

    if not 0 < as_number(level, "level") < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    reach = NormalDist().inv_cdf((1 + level) / 2)
    return np.array([-reach, reach])
