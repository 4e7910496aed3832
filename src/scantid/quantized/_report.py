"""From an examined maximum to a `Fit`, with a warning for what falls short."""

from typing import Literal, TypeAlias

import numpy as np

from scantid._arrays import Floats, frozen
from scantid._checks import verdict
from scantid._errors import option, warn
from scantid.quantized._checks.examine import Examined
from scantid.quantized._model.sensors import Sensor
from scantid.quantized._result import Fit, Iterate
from scantid.quantized._solve.estimates import estimates_of, scale_is_vague
from scantid.quantized._solve.maximum import Maximum

CovKind: TypeAlias = Literal["fisher", "sandwich"]


def report(examined: Examined, sensor: Sensor, cov_kind: CovKind | Literal["auto"]) -> Fit:
    """The `Fit` in the user's units."""
    found = examined.found
    objective, ascent, sums = found.objective, found.ascent, found.final.sums
    term = objective.likelihood.record.term
    used_kind, cov = _covariance(found, cov_kind)
    estimates = estimates_of(found, cov)
    if examined.doubt is not None and cov_kind == "auto":  # as a mixture of the two would have it
        cov = estimates.cov + np.outer(examined.doubt, examined.doubt) / 2
        estimates = estimates._replace(cov=cov, stderr=np.sqrt(cov.diagonal()))
    outcomes = examined.checks()
    several = sum(not check.passed for check in outcomes) > 1
    checks = verdict(
        "The fit is", outcomes, "One flaw can fail several checks: mend the first." * several
    )
    if scale_is_vague(found):
        s, error = found.precision_of_noise()
        warn(
            f"The record does not fix the noise scale (1 / noise_scale = {s:.3g} +- {error:.3g}), "
            f"so taps and threshold are in units of the noise. State {option('noise_scale')}, or "
            "move the threshold away from the mean output."
        )
    history = tuple(
        Iterate(theta, value + objective.penalty(z))
        for theta, (z, value) in zip(frozen(estimates.path.copy()), ascent.path, strict=True)
    )
    assert sums.bins is not None
    bins = sums.bins[sums.bins[:, 0] > 0]
    bins[:, 1:] /= bins[:, :1]
    return Fit(
        theta=history[-1].theta,
        stderr=frozen(estimates.stderr),
        cov=frozen(estimates.cov.copy()),
        cov_kind=used_kind,
        loglik=history[-1].loglik,
        sensor=sensor._filled(estimates.values),
        sensor_stderr=estimates.errors,
        relative=estimates.relative,
        n_samples=int(sums.weight) if sums.weight.is_integer() else sums.weight,
        converged=ascent.converged,
        history=history,
        inputs=term.labels,
        delay=term.delay if term.has_lags else None,
        calibration=frozen(bins),
        correlation=frozen(examined.correlation),
        course=frozen(examined.course),
        checks=checks,
    )


def _covariance(found: Maximum, kind: CovKind | Literal["auto"]) -> tuple[CovKind, Floats]:
    if kind == "auto":
        return "sandwich" if found.is_coloured else "fisher", found.cov
    if kind == "fisher" or found.singular:
        return kind, found.fisher
    if found.scatter is None:
        raise ValueError(
            f"A sandwich needs batches of rows, and {found.final.sums.rows} rows are too few. "
            f"Leave {option('cov')} at its default."
        )
    sandwich = found.scatter.sandwich()  # in a table of counts, a batch's scores may cancel
    return kind, sandwich if found.in_time_order else found.floored(sandwich)
