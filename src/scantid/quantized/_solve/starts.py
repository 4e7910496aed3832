"""Least squares on the readings: the Gram matrix, its rank, and points to start from."""

import math
from dataclasses import replace

import numpy as np

from scantid._arrays import Floats, Integers
from scantid._errors import NotIdentifiableError, option
from scantid._linalg import (
    Cholesky,
    congruent,
    definite,
    diagonal,
    factor,
    inner,
    outer,
    quadratic,
    rank,
    spectrum,
    times,
)
from scantid._stack import (
    Each,
    anywhere,
    finished,
    for_lanes,
    larger,
    live,
    only,
    picked,
    settled,
    smaller,
    spread_over,
    strays,
    where,
)
from scantid.quantized._model.layout import Kernel
from scantid.quantized._solve.newton import newton
from scantid.quantized._solve.objective import Objective

GAIN = -1  # the place in v that the factor on the targets takes
FIRST_RATE = 0.05  # of the way to a sensor that says nothing
# Of a threshold, in standard deviations of the output; and the share of the output above each.
DEPTHS = np.outer([1, -1], np.arange(0.3, 4.3, 0.15)).ravel()
CROSSINGS = np.array([math.erfc(-depth / math.sqrt(2)) / 2 for depth in DEPTHS])
NEAR_DEPTHS = np.linspace(-2.5, 2.5, 21)
SIDES = np.array([math.erf(depth / math.sqrt(2)) for depth in NEAR_DEPTHS])  # the mean of +-1
NORMAL_TARGET, MOST_EXPLAINED = 1.5, 0.9
CLEAR_PIVOT = 1e-6  # which leaves no doubt of the rank
SHARP = 1.5  # a misfit over the stated noise, up to which Newton's method sees the maximum
RARE = 0.12  # a share of the readings' variance explained, below which crossings may be rare


class NoUsableRowError(ValueError):
    """Every row of a sample is lost or has no weight."""


class Squares:
    """The sum of (index - gain * target)**2, as a quadratic form in the kernel's parameters.

    With `limits`, rows beyond them are left out. Any plants keep these `angles`, or their first
    guess.
    """

    def __init__(
        self, objective: Objective, limits: Floats | None = None, angles: Floats | None = None
    ) -> None:
        self._objective, coordinates = objective, objective.coordinates
        self._link, unknowns = coordinates.link, coordinates.unknowns
        self._angles = objective.likelihood.record.guesses[0] if angles is None else angles
        sums = objective.likelihood.squares(self._link, limits, self._angles)
        if strays(sums.rows == 0):
            raise NoUsableRowError(
                "The record has no usable row: each has a NaN reading, touches a NaN input, or "
                "has a weight of 0."
            )
        form = sums.matrix
        assert form is not None
        if strays(~np.isfinite(form.sum((-2, -1)))):
            objective.likelihood.record.refuse()
        self._basis = coordinates.basis[..., unknowns.linear]
        self._gram = congruent(form, self._basis)
        coordinates.learn_units(diagonal(self._gram) / spread_over(sums.weight))
        form[..., GAIN, :] = form[..., GAIN] = -sums.score
        form[..., GAIN, GAIN] = -2 * sums.value
        self._form, self._weight, self._rows = form, sums.weight, sums.rows
        self._limited, self.lanes = limits is not None, live()
        self._gain_is_free = self._link.fixes_scale and coordinates.scale_is_free
        self._pulled = self._basis.mT @ form
        self.normal = self._pulled @ self._basis
        """The matrix of the normal equations, with the prior's precision."""
        if objective.precision is not None:
            self.normal[..., unknowns.taps, unknowns.taps] += objective.precision
        self.faint: Each = False
        """Whether the sample is too small to show the taps' direction; `starts` sets it."""

    def check_rank(self) -> None:
        """Refuse an input that leaves some combination of the unknowns without effect."""
        coordinates = self._objective.coordinates
        p = coordinates.unknowns.taps.stop
        size = self._gram.shape[-1] - (coordinates.scale_is_free and self._link.fixes_scale)
        gram, precision = self._gram[..., :size, :size].copy(), self._objective.precision
        if precision is not None:
            if diagonal(precision).all():
                return
            gram[..., :p, :p] += precision
        if not strays(~(Cholesky(gram).pivot > CLEAR_PIVOT)):
            return
        if (found := rank(gram)) == size:
            return
        if len(names := self._dependent(gram)) > 1:
            raise NotIdentifiableError(
                f"The terms {' and '.join(map(repr, names))} duplicate one another: some of their "
                "columns add up to 0, or to a constant. Drop or shorten one of them."
            )
        where = f" (in the term {names[0]!r})" if names else ""
        beside = " beside the threshold, which acts as a constant column" * (size > p)
        raise NotIdentifiableError(
            f"The input excites only {max(found - size + p, 0)} of {p} taps{where}{beside}: that "
            "is the "
            "rank of the regressors. A single sinusoid, a repeated or constant column, a huge "
            f"offset or too few rows do this. Use a richer input, fewer taps, or "
            f"{option('prior=Ridge(...)')}."
        )

    def _dependent(self, gram: Floats) -> list[str]:
        """The named terms that have a part in a combination without effect."""
        design = self._objective.likelihood.record.design
        shares = np.abs(spectrum(gram)[1][:, 0])
        return [
            name
            for name, places in design.places.items()
            if design.is_named and shares[places].max() > 1e-4
        ]

    def gains(self, order: Integers) -> Floats:
        """How far a normal log-likelihood rises as these columns join the others."""
        form, scales = self._form, self._objective.likelihood.record.scales
        others = (
            np.setdiff1d(np.arange(scales.taps), order) if len(order) < scales.taps else order[:0]
        )
        sensor = np.arange(scales.angles.stop, form.shape[-1] + Kernel.INTERCEPT + 1)
        places = np.concatenate([sensor, others, order])
        model, total = factor(form[..., places[:, None], places]), form[..., GAIN, GAIN, None]
        explained = model.whiten(form[..., GAIN, places]) ** 2
        misfits = np.maximum(total - explained.cumsum(-1), 1e-9 * total + 1e-200)
        ratios = misfits[..., -len(order) - 1, None] / misfits[..., -len(order) :]
        return np.asarray(spread_over(self._weight) / 2 * np.log(ratios))

    def solve(self, stretch: Each = 1.0, shift: Each = 0.0) -> Floats:
        """The z whose index fits the targets best, times `stretch` and plus `shift`."""
        z, v = self._fitted(stretch, shift)
        if self._gain_is_free:  # noise as wide as the misfit, or a quarter of the narrowest cell
            z = z / spread_over(
                larger(self._misfit(v), v.T[GAIN] * np.diff(self._link.targets).min() / 4)
            )
        return self._completed(z, FIRST_RATE)

    def _fitted(self, stretch: Each, shift: Each) -> tuple[Floats, Floats]:
        origin = self._objective.coordinates.origin.copy()
        origin[..., GAIN] = self._link.gain(origin[..., Kernel.OWN], stretch)
        origin.T[Kernel.INTERCEPT] -= shift
        z = self._model.solve(
            self._basis[..., GAIN, :] if self._gain_is_free else -times(self._pulled, origin)
        )
        return z, origin + times(self._basis, z)

    def _misfit(self, v: Floats) -> Each:
        return (larger(quadratic(self._form, v), 0) / self._weight) ** 0.5

    @settled
    def _model(self) -> Cholesky:
        return definite(self.normal)

    def starts(self) -> list[Floats]:
        """Unknowns from which Newton's method can see the maximum, the likeliest first.

        Any start serves a concave likelihood. Flips make it flat wherever the index is far off.
        In a stack, a start past the first is NaN for the records that do without it.
        """
        z = self.solve(*self._for_normal_output())
        if self._link.is_concave:
            return [z]
        blur = self._misfit(self._fitted(1, 0)[1]) * (
            0 if self._objective.coordinates.scale_is_free else 0.5
        )
        if anywhere(blur > SHARP):
            z = where(blur > SHARP, self._sharpened(self.solve(blur), blur), z)
        starts = [z, *self._rare_crossings(blur > 1)] if self._link.levels == 2 else [z]
        record, weight = self._objective.likelihood.record, spread_over(self._weight)
        spiky = diagonal(self._form)[..., Kernel.COLUMNS] > 3 * weight * record.scales.spreads**2
        if self._limited or not spiky.any():
            return starts
        if not anywhere(spiky := (spiky & (record.by_column(record.spreads) > 0)).any(-1)):
            return starts
        limits = record.by_input(np.where(record.spreads, 5 * record.spreads, np.inf))
        try:
            with only(spiky):
                first, *more = (tame := Squares(self._objective, limits, self._angles)).starts()
        except NoUsableRowError:
            return starts
        self.faint = where(spiky, tame.faint, self.faint)
        more = [where(spiky, each, np.nan) for each in (*more, z)]
        return [where(spiky, first, z), *more, *starts[1:]]

    def _for_normal_output(self) -> tuple[Each, Each]:
        """The stretch and the shift that would make least squares right, were the output normal.

        The share of the bits that say "above" then gives the threshold's depth, and the variance
        that the columns explain gives the output's share beside the noise.
        """
        link, form, n = self._link, self._form, self._weight
        if (
            link.kind != "bits"
            or (contrast := link.contrast(*link.own) * (1 - 2 * FIRST_RATE * bool(link.rates)))
            < 0.2
        ):
            return 1.0, 0.0
        typical, pull = abs(link.targets[0]), form[..., GAIN, Kernel.INDEX]
        white = factor(form[..., Kernel.INDEX, Kernel.INDEX]).whiten(pull)
        mean = -pull.T[-1] / n / typical
        depth = np.interp(mean / contrast, SIDES, NEAR_DEPTHS)
        slope = contrast * (2 / math.pi) ** 0.5 * np.exp(-depth * depth / 2)
        explained = (inner(white, white) / n / typical**2 - mean * mean) / slope**2
        stretch = (1 - smaller(explained, MOST_EXPLAINED)) ** -0.5 / NORMAL_TARGET
        return stretch / slope, typical * stretch * (depth - mean / slope)

    def _completed(self, linear: Floats, rate: Each) -> Floats:
        """One z or several, with flip rates and inside the constraint."""
        unknowns, bounds = self._objective.coordinates.unknowns, self._objective.bounds
        z = np.empty((*linear.shape[:-1], unknowns.size))
        z[..., unknowns.linear], z[..., unknowns.angles] = linear, self._angles
        z[..., unknowns.rates] = spread_over(rate * self._link.contrast(*self._link.own))
        if bounds.within is None:
            return z
        metric = np.eye(unknowns.size)
        metric[unknowns.linear, unknowns.linear] = self._model.matrix
        return np.apply_along_axis(bounds.nearest, -1, z, metric)

    def _sharpened(self, z: Floats, blur: Each) -> Floats:
        """Follow the maximum from `blur` times the stated noise down to nearly that noise."""
        with only():
            while not finished(~(blur > SHARP)):
                coordinates = self._objective.coordinates.blurred(blur)
                ascent = newton(replace(self._objective, coordinates=coordinates), z, 0.01, 8)
                z, blur = ascent.z if ascent else z, blur / 2.5
        return z

    def _rare_crossings(self, forced: Each) -> list[Floats]:
        """A start for an output that seldom crosses the threshold, so that most ones are flips.

        Least squares still gives the taps' direction. The threshold's depth is then scanned.
        """
        form, n = self._form, self._weight
        means = form[..., Kernel.INTERCEPT, :] / spread_over(n)
        centred = form - spread_over(n, 2) * outer(means, means)
        moved = self._basis[..., Kernel.COLUMNS, :].any(-1)
        used = np.flatnonzero(moved.reshape(-1, moved.shape[-1]).any(0))
        direction, model = np.zeros(means.shape), definite(centred[..., used[:, None], used])
        direction[..., used] = model.solve(-centred[..., used, GAIN])
        explained, total = -inner(direction, centred[..., GAIN]), centred.T[GAIN, GAIN]
        share = where(total > 1e-9 * n, explained / total, 0.0)
        self.faint = share * self._rows < 60 + 10 * len(used)
        if not anywhere(is_rare := (share > 0) & ((share <= RARE) | forced)):
            return []
        with only(is_rare):
            start = self._at_best_depth(direction / spread_over((explained / n) ** 0.5), means)
        return [where(is_rare, start, np.nan)]

    def _at_best_depth(self, direction: Floats, means: Floats) -> Floats:
        coordinates, form = self._objective.coordinates, self._form
        indices = direction[None].repeat(len(DEPTHS), axis=0)
        indices[..., Kernel.INTERCEPT] = for_lanes(DEPTHS) - inner(direction, means)
        model, stated = self._model, coordinates.origin.copy()
        stated[..., Kernel.OWN] = 0
        base = model.solve(-times(self._pulled, stated))
        nearest = stated + times(self._basis, base)
        # A stated threshold and noise fix the gain at each depth.
        reach, overlaps = quadratic(form, nearest), inner(indices, times(form, nearest))
        gains = reach / np.where(overlaps > 1e-9 * reach, overlaps, np.inf)
        gains = np.where(reach > 0.1 * self._weight, gains, 3.0)
        linear = base + gains[..., None] * times(model.solve(self._pulled), indices)
        # The share of readings that say "above" leaves this much to flips.
        above, crossing = (1 - means.T[GAIN] / abs(self._link.targets[0])) / 2, for_lanes(CROSSINGS)
        points = self._completed(
            linear, ((above - crossing) / (1 - 2 * crossing)).clip(0.002, 0.45)
        )
        blurs, natural = np.maximum(gains / 3, 1), coordinates.natural(points)
        natural[..., Kernel.INDEX] /= blurs[..., None]
        natural[..., self._objective.likelihood.record.scales.angles] = self._angles
        best = self._objective.likelihood.values(self._link, natural).argmax(0)
        return self._sharpened(picked(points, best), picked(blurs, best))
