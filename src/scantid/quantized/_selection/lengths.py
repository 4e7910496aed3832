"""The search for the length with the lowest BIC, which fits only the lengths that might win."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from scantid._arrays import Floats
from scantid._errors import NotIdentifiableError
from scantid._linalg import factor
from scantid.quantized._checks.evidence import Evidence
from scantid.quantized._checks.latch import try_hysteresis
from scantid.quantized._checks.widen import widened
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._model.layout import Kernel
from scantid.quantized._model.links import Link
from scantid.quantized._passes.likelihood import LikelihoodPass, information_order
from scantid.quantized._solve.ascent import Ascent
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.problem import NEWTON_STEPS, Problem
from scantid.quantized._solve.search import search
from scantid.quantized._solve.starts import Squares

SLACK = 1.0  # in log-likelihood, of the quadratic model even beside its own length


class LengthSearch:
    """Least squares proposes a length. The quadratic model at the best fit then proposes others.

    `pass_of` gives the pass for a number of taps and a link, on the rows of the `longest`.
    """

    def __init__(
        self, pass_of: Callable[[int, Link], LikelihoodPass], longest: int, link: Link
    ) -> None:
        self._pass_of, self._whole, self._link = pass_of, pass_of(longest, link), link
        term = self._whole.record.design.parts[0].term
        self._inputs, self._lengths = term.inputs, np.arange(1, longest + 1)
        self._by_lag = np.arange(term.shape[1]).reshape(term.inputs, -1).T.ravel()
        self._heights: dict[int, float] = {}
        self._points: dict[int, Floats] = {}  # the kernel's parameters, at each maximum

    def best(self) -> int:
        """The winner. One whose taps run away competes with the likelihood that it approaches."""
        gains = Squares(self._objective(self._whole)).gains(self._by_lag)
        prices = self._lengths * self._inputs * math.log(max(self._whole.weight, 1)) / 2
        taps = first = int(np.argmax(gains[self._inputs - 1 :: self._inputs] - prices)) + 1
        self._settle_sensor(first)
        while taps and not self._points:
            self._climb(taps)
            taps //= 2

        def score(taps: int) -> float:
            return float(self._heights[taps] - prices[taps - 1])

        anchor = None
        while self._points:
            if anchor != (leader := max(self._points, key=score)):
                anchor, (heights, margins) = leader, self._foreseen(leader)
            hopes = np.where(heights + margins - prices > score(anchor), heights - prices, -np.inf)
            hopes[np.array([*self._heights]) - 1] = -np.inf
            if hopes.max() == -np.inf:
                break
            self._climb(int(hopes.argmax()) + 1)
        return max(self._heights, key=score) if max(self._heights.values()) > -np.inf else first

    def _objective(self, likelihood: LikelihoodPass) -> Objective:
        return Objective(likelihood, Coordinates(self._link, likelihood.record.scales, True))

    def _settle_sensor(self, taps: int) -> None:
        """Every length is fitted with the sensor that this one calls for."""
        with suppress(ValueError):
            problem = Problem(self._pass_of(taps, self._link), self._link)
            found = widened(problem).found
            latch = found.ascent.converged and try_hysteresis(problem, Evidence.gather(found))
            if latch and latch.is_sure:
                found = latch.widened.found
                self._whole = self._whole.for_link(latch.widened.problem.link)
            self._link = found.objective.coordinates.link
            self._link = replace(
                self._link, noise_scale=found.at_bound.get("noise_scale", self._link.noise_scale)
            )
            self._note(taps, found.objective, found.ascent)

    def _climb(self, taps: int) -> None:
        objective, self._heights[taps] = self._objective(self._pass_of(taps, self._link)), -math.inf
        with suppress(NotIdentifiableError):
            self._note(taps, objective, search(objective, 1e-6, NEWTON_STEPS))

    def _note(self, taps: int, objective: Objective, ascent: Ascent) -> None:
        self._heights[taps] = ascent.value
        if ascent.converged:
            self._points[taps] = objective.coordinates.natural(ascent.z)

    def _foreseen(self, taps: int) -> tuple[Floats, Floats]:
        """Each length's log-likelihood by the quadratic model at this one's, and its margin."""
        coordinates, point = self._objective(self._whole).coordinates, self._points[taps]
        filters = np.zeros((self._inputs, len(self._lengths)))
        filters[:, :taps] = point[: self._inputs * taps].reshape(self._inputs, taps)
        v, unknowns = np.append(filters, point[self._inputs * taps :]), coordinates.unknowns
        sums = self._whole.sums(self._link, information_order(self._link), v)
        assert sums.matrix is not None
        rates = zip(unknowns.each_rate, self._link.rates, strict=True)
        free = [place for place, rate in rates if v[Kernel.OWN][rate.slots[0]] > 0]
        basis = coordinates.basis[
            :, [*range(filters.size, unknowns.linear.stop), *free, *self._by_lag]
        ]
        pull = (sums.score + sums.matrix @ (v - coordinates.origin)) @ basis
        steps = factor(basis.T @ sums.matrix @ basis).whiten(pull)[-filters.size :] ** 2 / 2
        rises = steps.reshape(-1, self._inputs).sum(1).cumsum()
        rises -= rises[taps - 1]
        # The model is the better, the less of the likelihood it has to span.
        shares = np.minimum(4 * np.sqrt(np.abs(rises) / (1 - sums.value)), 0.9)
        return sums.value + rises, SLACK + shares * np.abs(rises)
