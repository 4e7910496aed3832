"""From an examined maximum to a `Fit`, with a warning for what falls short."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from scantid._arrays import Array, Floats, frozen
from scantid._checks import Check, verdict
from scantid._errors import option, warn
from scantid._linalg import diagonal, root_of
from scantid._stack import Each, in_lane, strays, where
from scantid._terms.design import Design
from scantid._terms.structure import Structure
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.examine import Examined
from scantid.quantized._model.links import Link
from scantid.quantized._model.sensors import Sensor
from scantid.quantized._result import Fit, Iterate
from scantid.quantized._solve.estimates import estimates_of, scale_is_vague
from scantid.quantized._solve.maximum import Maximum

CovKind: TypeAlias = Literal["auto", "fisher", "sandwich"]


class Figures(NamedTuple):
    """The numbers of a `Fit`, or those of each record of a stack."""

    path: Array
    logliks: Floats
    cov: Array
    is_sandwich: Each
    values: dict[str, Any]
    errors: dict[str, Each]
    rows: Each
    bins: Floats
    correlation: Floats
    course: Floats

    @property
    def stderr(self) -> Floats:
        """That of theta."""
        return np.asarray(np.sqrt(np.maximum(diagonal(self.cov).real, 0)))


@dataclass(frozen=True)
class Draft:
    """All that a `Fit` is made of, but for the sensor and any words."""

    figures: Figures
    diagnostics: list[Diagnostic]
    structure: dict[str, Structure]
    roots: dict[str, Floats]
    relative: bool
    converged: bool

    @classmethod
    def of(cls, examined: Examined, cov_kind: CovKind) -> Self:
        """That of a maximum, in the user's units."""
        found = examined.found
        objective, ascent, sums = found.objective, found.ascent, found.final.sums
        design = objective.likelihood.record.design
        is_sandwich, cov = _covariance(found, cov_kind)
        if found.left_out is not None:
            cov = cov + np.diag(found.left_out * found.inflation(design.driven))
        estimates = estimates_of(found, cov)
        path, cov = estimates.path.copy(), estimates.cov
        if found.left_out is not None:
            path[:, found.left_out.nonzero()[0]] = 0
        if (
            examined.doubt is not None and cov_kind == "auto"
        ):  # as a mixture of the two would have it
            cov = cov + np.outer(examined.doubt, examined.doubt) / 2
        cov, roots = _of_theta(design, path[-1], cov)
        logliks = objective.loglik(*map(np.array, zip(*ascent.path, strict=True)))
        assert sums.bins is not None
        figures = Figures(
            design.theta(path).swapaxes(0, -2),
            logliks.T,
            cov.copy(),
            is_sandwich,
            estimates.values,
            estimates.errors,
            sums.weight / design.rails,
            sums.bins.copy(),
            examined.correlation,
            examined.course,
        )
        state = estimates.relative, ascent.converged
        return cls(figures, examined.diagnostics, design.structure, roots, *state)

    def of_lane(self, lane: int) -> Self:
        """That of one record of a stack."""
        diagnostics = [each.of_lane(lane) for each in self.diagnostics]
        return replace(self, figures=in_lane(self.figures, lane), diagnostics=diagnostics)

    def fit(self, sensor: Sensor, checks: Iterable[Check]) -> Fit:
        """That of one record."""
        path, logliks, cov, is_sandwich, values, errors, rows, bins, correlation, course = (
            self.figures
        )
        has_moved = [True, *(path[1:] != path[:-1]).any(1).tolist()]  # a stack's lane may rest
        history = tuple(map(Iterate, frozen(path[has_moved]), logliks[has_moved].tolist()))
        bins = bins[bins[:, 0] > 0]
        bins[:, 1:] /= bins[:, :1]
        forms = [each for each in self.structure.values() if each.kind != "trend"]
        return Fit(
            theta=history[-1].theta,
            stderr=frozen(self.figures.stderr),
            cov=frozen(cov.copy()),
            cov_kind="sandwich" if is_sandwich else "fisher",
            loglik=history[-1].loglik,
            sensor=sensor._filled({name: _plain(each) for name, each in values.items()}),
            sensor_stderr={name: float(each) for name, each in errors.items()},
            relative=self.relative,
            n_samples=int(rows) if rows.is_integer() else float(rows),
            converged=self.converged,
            history=history,
            inputs=tuple(label for each in forms for label in each.inputs),
            delay=min([each.delay for each in forms if each.has_lags], default=None),
            structure=dict(self.structure),
            cov_roots=self.roots,
            candidates=(),
            calibration=frozen(bins),
            correlation=frozen(correlation[:, ~np.isnan(correlation[:1]).any(0)]),
            course=frozen(course[~np.isnan(course[:, 0])]),
            checks={each.name: each for each in checks},
        )

    def checks(self, *more: Diagnostic) -> list[Check]:
        """Those of one record: the failures, largest first, and then the rest."""
        return [each.check() for each in sorted([*self.diagnostics, *more], key=Diagnostic.rank)]


def report(
    examined: Examined,
    sensor: Sensor,
    cov_kind: CovKind,
    stated: Link,
    judge: Callable[[Fit], Diagnostic] | None = None,
) -> Fit:
    """The `Fit`, for a sensor whose link was `stated`.

    A `judge` makes one more check, of the finished fit.
    """
    draft = Draft.of(examined, cov_kind)
    outcomes = draft.checks(*[judge(draft.fit(sensor, []))] if judge else [])
    several = sum(not check.passed for check in outcomes) > 1
    verdict("The fit is", outcomes, "One flaw can fail several checks: mend the first." * several)
    if scale_is_vague(examined.found):
        s, error = examined.found.precision_of_noise()
        warn(
            f"The record does not fix the noise scale (1 / noise_scale = {s:.3g} +- {error:.3g}), "
            f"so taps and threshold are in units of the noise. State {option('noise_scale')}, or "
            "move the threshold away from the mean output."
        )
    if stated.hides_offset:
        warn(hidden_offset())
    return draft.fit(sensor, outcomes)


def hidden_offset() -> str:
    """Words for a link that `hides_offset`."""
    return (
        "With one constant threshold, the bits cannot tell the output's offset from the noise "
        f"scale, so taps and threshold are in units of the noise. State {option('offset')}, "
        f"the output at zero input, or {option('noise_scale')}."
    )


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _of_theta(design: Design, parameters: Floats, cov: Floats) -> tuple[Array, dict[str, Floats]]:
    """The covariance of theta, and a root of it for each plant.

    The coefficients of slow poles are so correlated that only such a root keeps a gain's error.
    """
    if design.is_plain:
        return cov, {}
    if strays(~np.isfinite(cov).all((-2, -1))):
        return np.full((design.entries.shape[1],) * 2, np.inf), {}
    roots = {}
    for plant in design.plants:
        own = np.r_[plant.weights, plant.angles]
        slopes = plant.lattice(parameters).coefficient_slopes(parameters[plant.weights])
        roots[design.label(plant.source)] = frozen(slopes @ root_of(cov[own[:, None], own]))
    half = design.theta_changes(parameters, cov).conj().mT
    return design.theta_changes(parameters, half), roots


def _covariance(found: Maximum, kind: CovKind) -> tuple[Each, Floats]:
    """Whether it is the sandwich, and the covariance of the unknowns."""
    if kind == "auto":
        return found.is_coloured, found.cov
    if kind == "fisher" or found.singular:
        return kind == "sandwich", found.fisher
    if found.scatter is None:
        raise ValueError(
            f"A sandwich needs batches of rows, and {found.final.sums.rows:.0f} rows are too few. "
            f"Leave {option('cov')} at its default."
        )
    sandwich = found.scatter.sandwich()  # in a table of counts, a batch's scores may cancel
    return True, where(found.in_time_order(), sandwich, found.floored(sandwich))
