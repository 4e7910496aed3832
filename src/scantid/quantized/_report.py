"""From a maximum to a `Fit` in the user's units, with a warning for what falls short."""

import math
from typing import Any

import numpy as np

from scantid._arrays import Floats, frozen
from scantid._errors import option, warn
from scantid.quantized._model.layout import Index
from scantid.quantized._model.sensors import Sensor
from scantid.quantized._result import Fit, Iterate
from scantid.quantized._solve.ascent import Outcome
from scantid.quantized._solve.maximum import Maximum


def report(found: Maximum, sensor: Sensor, advice: str) -> Fit:
    """The `Fit` of a maximum. `advice` is for one that did not converge."""
    objective, ascent, sums = found.objective, found.ascent, found.final.sums
    term, relative = objective.likelihood.record.term, _is_relative(found)
    if ascent.outcome is Outcome.UNFINISHED:
        steps = len(ascent.path) - 1
        warn(f"The fit did not converge in {steps} iterations. Raise {option('max_iter')}{advice}.")
    elif not ascent.converged:
        warn(
            "The fit did not converge: the likelihood is too flat to locate its maximum. Use a "
            f"prior, a smaller within or a larger {option('tol')}{advice}."
        )
    path, cov = _in_units(found, relative)
    errors = np.sqrt(np.maximum(cov.diagonal(), 0))
    estimates, stderr = _of_sensor(found, path[-1], errors, relative)
    history = tuple(
        Iterate(theta, value + objective.penalty(z))
        for theta, (z, value) in zip(frozen(path[:, Index.TAPS].copy()), ascent.path, strict=True)
    )
    assert sums.bins is not None
    bins = sums.bins[sums.bins[:, 0] > 0]
    bins[:, 1:] /= bins[:, :1]
    stem = "u" if term.has_lags else "x"
    numbered = tuple(f"{stem}{k + 1}" for k in range(term.inputs)) if term.inputs > 1 else (stem,)
    return Fit(
        theta=history[-1].theta,
        stderr=frozen(errors[Index.TAPS]),
        cov=frozen(cov[Index.TAPS, Index.TAPS].copy()),
        cov_kind=found.cov_kind,
        loglik=history[-1].loglik,
        sensor=sensor._filled(estimates),
        sensor_stderr=stderr,
        relative=relative,
        n_samples=int(sums.weight) if sums.weight.is_integer() else sums.weight,
        converged=ascent.converged,
        history=history,
        inputs=term.names or numbered,
        delay=term.delay if term.has_lags else None,
        calibration=frozen(bins),
    )


def _is_relative(found: Maximum) -> bool:
    """Whether the fit has to stay in units of the noise."""
    coordinates = found.objective.coordinates
    if not (coordinates.scale_is_free and coordinates.is_affine):
        return coordinates.relative
    if found.fixes_scale and not coordinates.relative:
        return False
    s, error = found.precision_of_noise()
    warn(
        f"The record does not fix the noise scale (1 / noise_scale = {s:.3g} +- {error:.3g}), so "
        f"taps and threshold are in units of the noise. State {option('noise_scale')}, or move the "
        "threshold away from the mean output."
    )
    return True


def _in_units(found: Maximum, relative: bool) -> tuple[Floats, Floats]:
    """The index's parameters along the path, and their last covariance by the delta method.

    Divided by s, the entries (w, 1, k) are the taps, the noise scale and the threshold.
    """
    coordinates = found.objective.coordinates
    path = coordinates.parameters(np.array([z for z, _ in found.ascent.path]))
    slopes = coordinates.slopes(found.ascent.z).copy()
    if not relative:
        s, slope_of_s = path[:, Index.PRECISION, None].copy(), slopes[Index.PRECISION].copy()
        path[:, Index.PRECISION], slopes[Index.PRECISION] = 1, 0
        path /= s
        slopes = (slopes - path[-1, :, None] * slope_of_s) / s[-1]
    if found.singular:
        return path, np.full((len(slopes), len(slopes)), np.inf)
    return path, slopes @ found.cov @ slopes.T


def _of_sensor(
    found: Maximum, values: Floats, errors: Floats, relative: bool
) -> tuple[dict[str, Any], dict[str, float]]:
    """The sensor's estimates and their standard errors, by name."""
    coordinates, z = found.objective.coordinates, found.ascent.z
    link, unknowns = coordinates.link, coordinates.unknowns
    rates = dict(zip((rate.name for rate in link.rates), unknowns.each_rate, strict=True))
    estimates: dict[str, Any] = {name: float(z[i]) for name, i in rates.items()}
    stderr = {name: math.sqrt(found.cov[i, i]) if z[i] else math.nan for name, i in rates.items()}
    places = {"noise_scale": Index.PRECISION} if coordinates.scale_is_free and not relative else {}
    if link.threshold is None:
        places["threshold"] = Index.LOCATION
    estimates |= {name: float(values[i]) for name, i in places.items()}
    stderr |= {name: float(errors[i]) for name, i in places.items()}
    if relative:
        estimates["noise_scale"] = 1.0
    if relative and coordinates.scale_is_free:
        estimates["threshold"] = values[Index.PRECISION] * link.threshold
        if isinstance(link.threshold, float):
            stderr["threshold"] = abs(link.threshold) * float(errors[Index.PRECISION])
    return estimates, stderr
