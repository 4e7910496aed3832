"""From the solver's unknowns to the user's units, with the delta method."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from scantid._arrays import frozen
from scantid.quantized._model.sensors import Sensor
from scantid.quantized._result import Fit, Iterate
from scantid.quantized._solve.maximum import Estimate
from scantid.quantized._solve.newton import Outcome


def report(found: Estimate, sensor: Sensor, relative: bool) -> Fit:
    """The `Fit` of an estimate; a `relative` one stays in units of the noise."""
    objective, path = found.objective, found.ascent.path
    coordinates, matrix = objective.coordinates, objective.sample.source.matrix
    wiring, p = coordinates.wiring, coordinates.taps
    u, slopes = coordinates.parameters(np.array([z for z, _ in path]))
    s, slope_of_s = u[-1, p], slopes[p].copy()
    if not relative:
        # Divided by s, the entries (w, 1, k) are the taps, the noise scale and the threshold.
        divisors = u[:, p, None].copy()
        u[:, p], slopes[p] = 1, 0
        u[:, : p + 2] /= divisors
        slopes[: p + 2] = (slopes[: p + 2] - u[-1, : p + 2, None] * slope_of_s) / s
    cov = np.full((len(slopes),) * 2, np.inf) if found.singular else slopes @ found.cov @ slopes.T
    errors = np.sqrt(np.maximum(cov.diagonal(), 0))

    places = {rate.name: p + 2 + i for i, rate in enumerate(wiring.errors.rates)}
    if coordinates.scale_is_free and not relative:
        places["noise_scale"] = p
    if wiring.threshold is None:
        places["threshold"] = p + 1
    values: dict[str, Any] = {name: float(u[-1, i]) for name, i in places.items()}
    stderr = {name: float(errors[i]) for name, i in places.items()}
    stderr |= {rate.name: math.nan for rate in wiring.errors.rates if values[rate.name] == 0}
    if relative:
        values["noise_scale"] = 1.0
    if relative and coordinates.scale_is_free:
        values["threshold"] = s * wiring.threshold
        if isinstance(wiring.threshold, float):
            stderr["threshold"] = abs(wiring.threshold) * float(errors[p])

    history = tuple(
        Iterate(theta, value + objective.penalty(z))
        for theta, (z, value) in zip(frozen(u[:, :p].copy()), path, strict=True)
    )
    assert found.final.sums.bins is not None
    bins = found.final.sums.bins[found.final.sums.bins[:, 0] > 0]
    bins[:, 1:] /= bins[:, :1]
    weight = found.final.sums.weight
    return Fit(
        theta=history[-1].theta,
        stderr=frozen(errors[:p]),
        cov=frozen(cov[:p, :p].copy()),
        cov_kind=found.cov_kind,
        loglik=history[-1].loglik,
        sensor=sensor._filled(values),
        sensor_stderr=stderr,
        relative=bool(relative),
        n_samples=int(weight) if weight.is_integer() else weight,
        converged=found.ascent.outcome is Outcome.CONVERGED,
        history=history,
        inputs=matrix.names or _default_names(matrix.inputs, "u" if matrix.in_time_order else "x"),
        delay=matrix.delay if matrix.in_time_order else None,
        calibration=frozen(bins),
    )


def _default_names(count: int, stem: str) -> tuple[str, ...]:
    return (stem,) if count == 1 else tuple(f"{stem}{i + 1}" for i in range(count))
