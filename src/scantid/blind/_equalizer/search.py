"""Finding an inverse filter: cumulants open the eye, and least squares finishes.

A filter is a row of weights followed by its gain and its noise's variance. Rails that are decided
together are found together, as a row each.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from scantid._arrays import Array, Floats, Integers
from scantid._checks import all_pass
from scantid._kernels.equalizer import HEAD_SIZE
from scantid._linalg import definite
from scantid.blind._equalizer.checks import check_lock
from scantid.blind._equalizer.passes import LOGLIK, POWER, SQUARES, EqualizerPass

OUT_OF_RANGE = "received is too large or small for products of its samples. Rescale it."


class Inversion:
    """The features of a part of the record, whitened once."""

    def __init__(self, part: EqualizerPass) -> None:
        self.part, self.equalizer, self.gram = part, part.equalizer, part.gram()
        diagonal, linear = self.gram.diagonal(), slice(len(self.equalizer.offsets))
        if not np.all(diagonal < 1e290) or not diagonal[linear].max() > 1e-290:
            raise ValueError(OUT_OF_RANGE)
        # Oversampled or noiseless signals leave some directions empty.
        floor = diagonal.copy()
        floor[linear] = diagonal[linear].mean()
        self.gram = self.gram + np.diag(1e-10 * floor + 1e-300)
        self._model = definite(self.gram)
        self._means = self.gram[-1] / self.gram[-1, -1]
        self._cov = self.gram - np.outer(self.gram[-1], self._means)

    def search(self) -> Floats:
        """A filter for each rail: the first that locks or, failing that, the most likely."""
        rails, nothing = self.part.rails, np.zeros((0, self.part.features + 2))
        first = self._best(nothing, self._first_starts())
        if rails.count == rails.dimensions:
            return first
        return np.vstack([first, self._best(first, self._second_starts(first[0]))])

    def finish(
        self, passes: EqualizerPass, filters: Floats, steps: int, tol: float
    ) -> tuple[Floats, float]:
        """Least squares onto the symbols' posterior means, until it gains under `tol` nats each.

        Returns the filters, and the log-likelihood per symbol before their last step.
        """
        filters, loglik = filters.copy(), -math.inf
        for _ in range(steps):
            means = passes.slice(filters)
            before, loglik = loglik, float((means[:, LOGLIK] - np.log(filters[:, -1]) / 2).sum())
            changes = self._model.solve(means[:, HEAD_SIZE:].T).T
            falls, promised = np.vecdot(changes, means[:, HEAD_SIZE:]).tolist(), 0.0
            filters[:, :-2] += changes
            falls = [sum(falls) / 2] * 2 if passes.rails.dimensions == 2 else falls
            for row, sums, fall in zip(filters, means.tolist(), falls, strict=True):
                squares = max(sums[SQUARES] - fall, 0.05 * sums[SQUARES], 1e-12)
                row[-2] = max(1 - squares / max(sums[POWER], 1e-12), 0.02)
                row[-1] = squares / row[-2]
                promised += fall / squares / 2
            if promised < tol or abs(loglik - before) < tol / 10:
                break
        # The density of the input falls with the outputs' spread, so a constant one does not win.
        spreads = np.vecdot(filters[:, :-2] @ self._cov, filters[:, :-2]).tolist()
        return filters, loglik + sum(math.log(max(each, 1e-300)) for each in spreads) / 2

    def centred(self, weights: Floats) -> Floats:
        """Weights whose constants give their outputs a mean of 0."""
        return np.column_stack([weights[:, :-1], -weights[:, :-1] @ self._means[:-1]])

    def settled(self, weights: Floats) -> tuple[Floats, float]:
        """Finish from weights with unit outputs, and a noise narrower than the levels' spacing."""
        variance = min(0.1, (self.part.rails.spacing / 3) ** 2)
        gain = 1 / (1 + variance)
        start = np.column_stack([weights * math.sqrt(gain), [[gain, variance]] * len(weights)])
        found = self.finish(self.part, start, 60, 1e-4)
        if found[0][0, -1] <= variance:
            return found
        # A noise that has swollen can stay so, even once the filter has opened the eye.
        start = found[0].copy()
        start[:, -1] = variance / 2
        return max(found, self.finish(self.part, start, 60, 1e-4), key=lambda each: each[1])

    def openings(
        self, parts: int, weights: Floats | None = None, avoid: Floats | None = None
    ) -> Iterator[Floats]:
        """The cumulant iteration at ever greater lengths, each from the last.

        Test patterns are not truly independent, and a long filter could lock onto that.
        """
        weights, taps = self._one_tap() if weights is None else weights, 3
        while True:
            used = self.equalizer._central(min(taps, self.equalizer.taps))
            weights = (found := self._opened(used, weights, parts, avoid, taps))[0]
            yield found
            if taps >= self.equalizer.taps:
                return
            taps = int(1.45 * taps + 0.5) | 1

    def _best(self, others: Floats, starts: Iterable[Floats]) -> Floats:
        best, height = np.zeros(0), -math.inf
        for start in starts:
            found, loglik = max(map(self.settled, self._turns(start)), key=lambda each: each[1])
            if all_pass(check_lock(self.part, self.part.decide(np.vstack([others, found])))):
                return found
            if not len(best) or loglik > height:
                best, height = found, loglik
        return best

    def _turns(self, weights: Floats) -> list[Floats]:
        """Cumulants leave a real output's sign open, and a complex one's angle."""
        rails = self.part.rails
        if rails.dimensions == 1:
            return [weights] if rails.source._is_symmetric else [weights, -weights]
        variance = (rails.spacing / 4) ** 2
        soft = self.part.decide(np.column_stack([weights, [[1, variance]] * 2])).soft
        outputs = (soft[:: len(soft) // 1024 + 1] @ [1, 1j] - rails.mean) / rails.scale
        count = math.ceil(24 * np.abs(rails.points).max() / rails.spacing / rails.source._turns)
        turns = np.exp(2j * np.pi * np.arange(count) / count / rails.source._turns)
        heights = rails.weigh(np.outer(turns, outputs).ravel(), variance)[1].reshape(count, -1)
        turn = turns[heights.sum(axis=1).argmax()]
        return [np.array([[turn.real, -turn.imag], [turn.imag, turn.real]]) @ weights]

    def _one_tap(self) -> Floats:
        weights, centre = np.zeros(self.part.features), self.equalizer._central(1)
        weights[centre[self._cov.diagonal()[centre].argmax()]] = 1
        return weights

    def _first_starts(self) -> Iterator[Floats]:
        """Filters grown from one tap, a whitening one, and that tap alone.

        A strong tone cannot hold the second. The third serves where the cumulants mislead.
        """
        parts = self.part.rails.dimensions
        yield from self.openings(parts)
        used = self.equalizer._central(min(self.equalizer.taps, 255))
        values, vectors = np.linalg.eigh(self._cov[np.ix_(used, used)])
        centre = used.searchsorted(self.equalizer._central(1)[0])
        weights = np.zeros(self.part.features)
        spreads = np.sqrt(values.clip(1e-9 * values[-1] + 1e-300))
        weights[used] = vectors @ (vectors[centre] / spreads)
        yield self._opened(used, weights, parts)
        yield self._opened(self.equalizer._central(1), self._one_tap(), parts)

    def _opened(
        self, used: Integers, start: Floats, parts: int, avoid: Floats | None = None, taps: int = 0
    ) -> Floats:
        """Iterate w = inverse(cov) E[x (y**3 - 3y)] on `used` features (Shalvi and Weinstein).

        With two `parts` the filter is complex, and the criterion blind to its phase.
        """
        cov, means, half = self._cov[np.ix_(used, used)], self._means[used], len(used) // 2
        turns: list[Array] = [np.eye(len(used))]  # from w to the weights of each part
        if parts == 2:
            turns.append(np.kron([[0, -1], [1, 0]], np.eye(half)))
            cov = (cov + turns[1].T @ cov @ turns[1]) / 2
        inverse = definite(cov).inverse()
        if avoid is not None:  # keep the output uncorrelated with that filter's, at nearby lags
            reach = taps // (2 * self.equalizer.samples_per_symbol)
            shifted = np.array([self._shifted(avoid, lag) for lag in range(-reach, reach + 1)])
            tied = shifted @ self._cov[:, used] @ inverse
            inverse -= tied.T @ np.linalg.lstsq(tied @ cov @ tied.T, tied, rcond=1e-6)[0]
        features, spread = np.append(used, self.part.features - 1), np.vstack(turns)
        pull = cov @ start[used] if parts == 2 else self._cov[used] @ start
        w, rows = np.zeros(len(used)), np.empty((parts, len(features)))
        for _ in range(40):
            before, w = w, inverse @ pull
            w /= math.sqrt(max(w @ cov @ w, 1e-300))
            overlap = float(w @ cov @ before)
            w *= math.copysign(1, overlap)
            rows[:, :-1] = (spread @ w).reshape(parts, -1) if parts == 2 else w
            rows[:, -1] = -rows[:, :-1] @ means
            if abs(overlap) > 1 - 1e-6:
                break
            sums = self.part.correlate(features, rows)
            pulls = sums[:, :-1] - sums[:, -1:] * means
            pull = pulls.ravel() @ spread if parts == 2 else pulls[0]
        weights = np.zeros((parts, self.part.features))
        weights[:, features] = rows
        return weights

    def _shifted(self, weights: Floats, symbols: int) -> Floats:
        """The linear part of a complex filter, moved by whole symbols."""
        offsets, moved = self.equalizer.offsets, np.zeros(self.part.features)
        ascending = np.argsort(offsets.reshape(2, -1))
        ascending[1] += len(offsets) // 2
        step, count = symbols * self.equalizer.samples_per_symbol, ascending.shape[1]
        padded = np.pad(weights[ascending], ((0, 0), (abs(step), abs(step))))
        moved[ascending] = padded[:, abs(step) + step :][:, :count]
        return moved

    def _second_starts(self, first: Floats) -> Iterator[Floats]:
        """The first filter turned by 90 degrees; then searches from it, the last avoiding it."""
        half, turned = len(self.equalizer.offsets) // 2, np.zeros(self.part.features)
        turned[:half], turned[half : 2 * half] = -first[half : 2 * half], first[:half]
        turned[-1] = -self._means @ turned
        turned /= math.sqrt(max(turned @ self._cov @ turned, 1e-300))
        yield turned[None]
        yield self._opened(np.arange(2 * half), turned, 1)
        yield from self.openings(1, turned, first[:-2])
