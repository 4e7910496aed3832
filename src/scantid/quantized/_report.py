"""From an examined maximum to a `Fit`, with a warning for what falls short."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from scantid._arrays import Array, Floats, frozen, with_fields
from scantid._checks import all_pass, verdict
from scantid._errors import option, warn
from scantid._linalg import root_of
from scantid._terms.design import Design
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.examine import Examined
from scantid.quantized._model.links import Link
from scantid.quantized._model.sensors import Sensor
from scantid.quantized._result import Fit, Iterate
from scantid.quantized._solve.estimates import estimates_of, scale_is_vague
from scantid.quantized._solve.maximum import Maximum

CovKind: TypeAlias = Literal["fisher", "sandwich"]


def report(
    examined: Examined,
    sensor: Sensor,
    cov_kind: CovKind | Literal["auto"],
    stated: Link,
    judge: Callable[[Fit], Diagnostic] | None = None,
) -> Fit:
    """The `Fit` in the user's units, for a sensor whose link was `stated`.

    A `judge` makes one more check, of the finished fit.
    """
    found = examined.found
    objective, ascent, sums = found.objective, found.ascent, found.final.sums
    design = objective.likelihood.record.design
    used_kind, cov = _covariance(found, cov_kind)
    if found.left_out is not None:
        cov = cov + np.diag(found.left_out * found.inflation(design.driven))
    estimates = estimates_of(found, cov)
    path, cov = estimates.path.copy(), estimates.cov
    if found.left_out is not None:
        path[:, found.left_out.nonzero()[0]] = 0
    if examined.doubt is not None and cov_kind == "auto":  # as a mixture of the two would have it
        cov = cov + np.outer(examined.doubt, examined.doubt) / 2
    cov, roots = _of_theta(design, path[-1], cov)
    history = tuple(
        Iterate(frozen(design.theta(parameters)), objective.loglik(z, value))
        for parameters, (z, value) in zip(frozen(path), ascent.path, strict=True)
    )
    rows = sums.weight / design.rails
    assert sums.bins is not None
    bins = sums.bins[sums.bins[:, 0] > 0]
    bins[:, 1:] /= bins[:, :1]
    fit = Fit(
        theta=history[-1].theta,
        stderr=frozen(np.sqrt(np.maximum(cov.diagonal().real, 0))),
        cov=frozen(cov.copy()),
        cov_kind=used_kind,
        loglik=history[-1].loglik,
        sensor=sensor._filled(estimates.values),
        sensor_stderr=estimates.errors,
        relative=estimates.relative,
        n_samples=int(rows) if rows.is_integer() else rows,
        converged=ascent.converged,
        history=history,
        inputs=tuple(
            label for part in design.parts for label in design.structure[part.name].inputs
        ),
        delay=min([part.term.delay for part in design.parts if part.term.has_lags], default=None),
        structure=design.structure,
        cov_roots=roots,
        candidates=(),
        calibration=frozen(bins),
        correlation=frozen(examined.correlation),
        course=frozen(examined.course),
        checks={},
    )
    outcomes = examined.checks(*[judge(fit)] if judge else [])
    several = sum(not check.passed for check in outcomes) > 1
    advice = "One flaw can fail several checks: mend the first." * several
    checks = verdict("The fit is", outcomes, advice)
    _warn_of_units(found, stated)
    return with_fields(fit, checks=checks, trusted=all_pass(outcomes))


def _warn_of_units(found: Maximum, stated: Link) -> None:
    if scale_is_vague(found):
        s, error = found.precision_of_noise()
        warn(
            f"The record does not fix the noise scale (1 / noise_scale = {s:.3g} +- {error:.3g}), "
            f"so taps and threshold are in units of the noise. State {option('noise_scale')}, or "
            "move the threshold away from the mean output."
        )
    if stated.hides_offset:
        warn(
            "With one constant threshold, the bits cannot tell the output's offset from the noise "
            f"scale, so taps and threshold are in units of the noise. State {option('offset')}, "
            f"the output at zero input, or {option('noise_scale')}."
        )


def _of_theta(design: Design, parameters: Floats, cov: Floats) -> tuple[Array, dict[str, Floats]]:
    """The covariance of theta, and a root of it for each plant.

    The coefficients of slow poles are so correlated that only such a root keeps a gain's error.
    """
    if design.is_plain:
        return cov, {}
    if not np.isfinite(cov).all():
        return np.full((design.entries.shape[1],) * 2, np.inf), {}
    roots = {}
    for plant in design.plants:
        own = np.r_[plant.weights, plant.angles]
        slopes = plant.lattice(parameters).coefficient_slopes(parameters[plant.weights])
        roots[design.label(plant.source)] = frozen(slopes @ root_of(cov[own[:, None], own]))
    half = design.theta_changes(parameters, cov).conj().T
    return design.theta_changes(parameters, half), roots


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
