"""Finding an inverse filter: cumulants open the eye, and least squares finishes.

A filter is a row of weights followed by its gain and its noise's variance.
"""

import math
from collections.abc import Iterator

import numpy as np

from scantid._arrays import Floats, Integers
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
        first = self._best([], self._first_starts())
        if self.part.rails.count == 1:
            return first[None]
        return np.array([first, self._best([first], self._second_starts(first))])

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
            promised = 0.0
            for row, sums in zip(filters, means, strict=True):
                change = self._model.solve(sums[HEAD_SIZE:])
                fall = float(change @ sums[HEAD_SIZE:])
                squares = max(sums[SQUARES] - fall, 0.05 * sums[SQUARES], 1e-12)
                row[:-2] += change
                row[-2] = max(1 - squares / max(sums[POWER], 1e-12), 0.02)
                row[-1] = squares / row[-2]
                promised += fall / squares / 2
            if promised < tol or abs(loglik - before) < tol / 10:
                break
        return filters, loglik

    def _best(self, others: list[Floats], starts: Iterator[Floats]) -> Floats:
        best, height = np.zeros(0), -math.inf
        for start in starts:
            signs = [1] if self.part.rails.source._is_symmetric else [1, -1]
            finished = [self._settled(sign * start) for sign in signs]
            found, loglik = max(finished, key=lambda each: each[1])
            symbols, _, heads = self.part.decide(np.array([*others, found[0]]))
            if all_pass(check_lock(self.part, symbols, heads)):
                return np.asarray(found[0])
            if not len(best) or loglik > height:
                best, height = found[0], loglik
        return best

    def _settled(self, weights: Floats) -> tuple[Floats, float]:
        """Finish from weights with a unit output, and a noise narrower than the levels' spacing."""
        variance = min(0.1, float(np.diff(self.part.rails.values).min() / 3) ** 2)
        gain = 1 / (1 + variance)
        start = np.append(weights * math.sqrt(gain), [gain, variance])
        found = self.finish(self.part, start[None], 60, 1e-4)
        if found[0][0, -1] <= variance:
            return found
        # A noise that has swollen can stay so, even once the filter has opened the eye.
        again = self.finish(self.part, np.append(found[0][0, :-1], variance / 2)[None], 60, 1e-4)
        return max(found, again, key=lambda each: each[1])

    def _first_starts(self) -> Iterator[Floats]:
        """Filters grown from one tap; then a whitening one, which a strong tone cannot hold."""
        yield from self._grown()
        used = self.equalizer._central(min(self.equalizer.taps, 255))
        values, vectors = np.linalg.eigh(self._cov[np.ix_(used, used)])
        centre = used.searchsorted(self.equalizer._central(1)[0])
        weights = np.zeros(self.part.features)
        spreads = np.sqrt(values.clip(1e-9 * values[-1] + 1e-300))
        weights[used] = vectors @ (vectors[centre] / spreads)
        yield self._opened(used, weights, None, 0)

    def _grown(
        self, weights: Floats | None = None, avoid: Floats | None = None
    ) -> Iterator[Floats]:
        """The cumulant iteration at ever greater lengths, each from the last.

        Test patterns are not truly independent, and a long filter could lock onto that.
        """
        if weights is None:
            weights = np.zeros(self.part.features)
            centre = self.equalizer._central(1)
            weights[centre[self._cov.diagonal()[centre].argmax()]] = 1
        taps = 3
        while True:
            used = self.equalizer._central(min(taps, self.equalizer.taps))
            weights = self._opened(used, weights, avoid, taps)
            yield weights
            if taps >= self.equalizer.taps:
                return
            taps = int(1.45 * taps + 0.5) | 1

    def _opened(self, used: Integers, start: Floats, avoid: Floats | None, taps: int) -> Floats:
        """Iterate w = inverse(cov) E[x (y**3 - 3y)] on `used` features (Shalvi and Weinstein)."""
        cov, means = self._cov[np.ix_(used, used)], self._means[used]
        inverse = definite(cov).inverse()
        if avoid is not None:  # keep the output uncorrelated with that filter's, at nearby lags
            reach = taps // (2 * self.equalizer.samples_per_symbol)
            shifted = np.array([self._shifted(avoid, lag) for lag in range(-reach, reach + 1)])
            tied = shifted @ self._cov[:, used] @ inverse
            inverse -= tied.T @ np.linalg.lstsq(tied @ cov @ tied.T, tied, rcond=1e-6)[0]
        features, pull = np.append(used, self.part.features - 1), self._cov[used] @ start
        w = np.zeros(len(used))
        for _ in range(40):
            before, w = w, inverse @ pull
            w /= math.sqrt(max(w @ cov @ w, 1e-300))
            overlap = float(w @ cov @ before)
            w *= math.copysign(1, overlap)
            if abs(overlap) > 1 - 1e-6:
                break
            sums = self.part.correlate(features, np.append(w, -means @ w))
            pull = sums[:-1] - means * sums[-1]
        weights = np.zeros(self.part.features)
        weights[features] = np.append(w, -means @ w)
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
        yield turned
        yield self._opened(np.arange(2 * half), turned, None, self.equalizer.taps)
        yield from self._grown(turned, first[:-2])
