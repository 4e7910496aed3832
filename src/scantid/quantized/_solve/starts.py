"""Least squares on the readings: the Gram matrix, its rank, and points to start from."""

import math
from dataclasses import replace

import numpy as np

from scantid._arrays import Floats, Integers
from scantid._errors import NotIdentifiableError, option
from scantid._linalg import definite, factor, rank, spectrum
from scantid.quantized._model.layout import Kernel
from scantid.quantized._solve.newton import newton
from scantid.quantized._solve.objective import Objective

GAIN = -1  # the place in v that the factor on the targets takes
FIRST_RATE = 0.05  # of the way to a sensor that says nothing
DEPTHS = np.arange(0.3, 4.3, 0.15)  # of a threshold, in standard deviations of the output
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
        if sums.rows == 0:
            raise NoUsableRowError(
                "The record has no usable row: each has a NaN reading, touches a NaN input, or "
                "has a weight of 0."
            )
        form = sums.matrix
        if form is None or not np.isfinite(form.sum()):
            objective.likelihood.record.refuse()
        self._basis = coordinates.basis[:, unknowns.linear]
        self._gram = self._basis.T @ form @ self._basis
        coordinates.learn_units(self._gram.diagonal() / sums.weight)
        form[GAIN] = form[:, GAIN] = -sums.score
        form[GAIN, GAIN] = -2 * sums.value
        self._form, self._weight, self._rows = form, sums.weight, sums.rows
        self._limited = limits is not None
        self._pulled = self._basis.T @ form
        self.normal = self._pulled @ self._basis
        """The matrix of the normal equations, with the prior's precision."""
        if objective.precision is not None:
            self.normal[unknowns.taps, unknowns.taps] += objective.precision
        self.faint = False
        """Whether the sample is too small to show the taps' direction; `starts` sets it."""

    def check_rank(self) -> None:
        """Refuse an input that leaves some combination of the unknowns without effect."""
        coordinates = self._objective.coordinates
        p = coordinates.unknowns.taps.stop
        size = len(self._gram) - (coordinates.scale_is_free and self._link.fixes_scale)
        gram, precision = self._gram[:size, :size].copy(), self._objective.precision
        if precision is not None:
            if precision.diagonal().all():
                return
            gram[:p, :p] += precision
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
        sensor = np.arange(scales.angles.stop, len(form) + Kernel.INTERCEPT + 1)
        places = np.concatenate([sensor, others, order])
        explained = factor(form[np.ix_(places, places)]).whiten(form[GAIN, places]) ** 2
        misfits = np.maximum(
            form[GAIN, GAIN] - explained.cumsum(), 1e-9 * form[GAIN, GAIN] + 1e-200
        )
        return np.asarray(
            self._weight / 2 * np.log(misfits[-len(order) - 1] / misfits[-len(order) :])
        )

    def solve(self, stretch: float = 1.0) -> tuple[Floats, float]:
        """Fit the index to the targets, `stretch` times as far out: z, and the rms misfit."""
        origin, model = self._objective.coordinates.origin.copy(), definite(self.normal)
        origin[GAIN] = self._link.gain(origin[Kernel.OWN], stretch)
        gain_is_free = self._basis[GAIN].any()
        z = model.solve(self._basis[GAIN] if gain_is_free else -self._pulled @ origin)
        v = origin + self._basis @ z
        misfit = math.sqrt(max(float(v @ self._form @ v), 0) / self._weight)
        if gain_is_free:  # noise as wide as the misfit, or a quarter of the narrowest cell
            z = z / max(misfit, v[GAIN] * np.diff(self._link.targets).min() / 4)
        return self._completed(z, FIRST_RATE), misfit

    def starts(self) -> list[Floats]:
        """Unknowns from which Newton's method can see the maximum, the likeliest first.

        Any start serves a concave likelihood. Flips make it flat wherever the index is far off.
        """
        z, misfit = self.solve()
        if self._link.is_concave:
            return [z]
        blur = 0.0 if self._objective.coordinates.scale_is_free else misfit / 2
        starts = [self._sharpened(self.solve(blur)[0], blur) if blur > SHARP else z]
        if self._link.levels == 2:
            starts += self._rare_crossings(blur > 1)
        record = self._objective.likelihood.record
        spreads = record.scales.spreads
        spiky = self._form.diagonal()[Kernel.COLUMNS] > 3 * self._weight * spreads**2
        if (
            spiky.any()
            and (spiky & (record.by_column(record.spreads) > 0)).any()
            and not self._limited
        ):
            try:
                limits = record.by_input(np.where(record.spreads, 5 * record.spreads, np.inf))
                tame = Squares(self._objective, limits, self._angles)
            except NoUsableRowError:
                return starts
            starts, self.faint = tame.starts() + starts, tame.faint
        return starts

    def _completed(self, linear: Floats, rate: float) -> Floats:
        """With flip rates, and inside the constraint."""
        unknowns, bounds = self._objective.coordinates.unknowns, self._objective.bounds
        z = np.full(unknowns.size, rate * self._link.contrast(*self._link.own))
        z[unknowns.linear], z[unknowns.angles] = linear, self._angles
        if not bounds.excludes(z):
            return z
        metric = np.eye(len(z))
        metric[unknowns.linear, unknowns.linear] = definite(self.normal).matrix
        return bounds.nearest(z, metric)

    def _sharpened(self, z: Floats, blur: float) -> Floats:
        """Follow the maximum from `blur` times the stated noise down to nearly that noise."""
        while blur > SHARP:
            coordinates = self._objective.coordinates.blurred(blur)
            ascent = newton(replace(self._objective, coordinates=coordinates), z, 0.01, 8)
            z, blur = ascent.z if ascent else z, blur / 2.5
        return z

    def _rare_crossings(self, forced: bool) -> list[Floats]:
        """A start for an output that seldom crosses the threshold, so that most ones are flips.

        Least squares still gives the taps' direction. The threshold's depth is then scanned.
        """
        coordinates, form, n = self._objective.coordinates, self._form, self._weight
        means = form[Kernel.INTERCEPT] / n
        centred = form - n * means * means[:, None]
        used = np.flatnonzero(self._basis[Kernel.COLUMNS].any(axis=1))
        direction = np.zeros(len(form))
        direction[used] = definite(centred[used][:, used]).solve(-centred[used, GAIN])
        explained, total = -float(direction @ centred[GAIN]), centred[GAIN, GAIN]
        share = explained / total if total > 1e-9 * n else 0.0
        self.faint = share * self._rows < 60 + 10 * len(used)
        if share <= 0 or (share > RARE and not forced):
            return []

        depths = np.concatenate([DEPTHS, -DEPTHS])
        indices = np.tile(direction / math.sqrt(explained / n), (len(depths), 1))
        indices[:, Kernel.INTERCEPT] = depths - indices[0] @ means
        model, stated = definite(self.normal), coordinates.origin.copy()
        stated[Kernel.OWN] = 0
        base = model.solve(-self._pulled @ stated)
        nearest = stated + self._basis @ base
        reach, gains = nearest @ form @ nearest, np.full(len(depths), 3.0)
        if reach > 0.1 * n:  # the stated threshold and noise fix the gain at each depth
            overlaps = indices @ (form @ nearest)
            gains = reach / np.where(overlaps > 1e-9 * reach, overlaps, np.inf)
        linear = base + gains[:, None] * (indices @ self._pulled.T @ model.inverse())
        # The share of readings that say "above" leaves this much to flips.
        above = (1 - means[GAIN] / abs(self._link.targets[0])) / 2
        crossing = np.array([math.erfc(-depth / math.sqrt(2)) / 2 for depth in depths])
        rates = ((above - crossing) / (1 - 2 * crossing)).clip(0.002, 0.45)
        points = np.array([self._completed(*each) for each in zip(linear, rates, strict=True)])
        blurs, natural = np.maximum(gains / 3, 1), coordinates.natural(points)
        natural[:, Kernel.INDEX] /= blurs[:, None]
        natural[:, self._objective.likelihood.record.scales.angles] = self._angles
        best = int(np.argmax(self._objective.likelihood.values(self._link, natural)))
        return [self._sharpened(points[best], blurs[best])]
