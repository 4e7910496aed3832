"""What became of each record. A stack's numbers stay in arrays until a `Fit` is asked for."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from scantid._arrays import Array, Floats, frozen
from scantid.quantized._many.stacks import Solved
from scantid.quantized._model.sensors import Sensor
from scantid.quantized._result import Fit

Answer: TypeAlias = Fit | ValueError | TypeError


class Overview(NamedTuple):
    """The arrays of `Fits`."""

    theta: Array
    stderr: Floats
    loglik: Floats
    trusted: Array
    relative: Array
    errors: dict[int, ValueError | TypeError]


class Answers(Sequence[Answer]):
    """That of each of `count` records: from a stack, or by itself."""

    def __init__(self, count: int, sensor: Sensor | None = None) -> None:
        self._sensor, self._stacks = sensor, list[Solved]()
        self._places = np.zeros((count, 2), int)  # a stack and a lane
        self.lone = dict[int, Answer]()

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, k: Any) -> Any:
        if isinstance(k := range(len(self))[k], range):
            return [self[each] for each in k]
        if k in self.lone:
            return self.lone[k]
        assert self._sensor is not None
        stack, lane = self._places[k].tolist()
        draft, failures = self._stacks[stack].draft.of_lane(lane), self._stacks[stack].failures
        return draft.fit(self._sensor, failures.get(lane) or draft.checks())

    def add(self, solved: Solved) -> None:
        """Take a stack's."""
        self._places[solved.records, 0], self._places[solved.records, 1] = (
            len(self._stacks),
            solved.lanes,
        )
        self._stacks.append(solved)

    def further(self) -> tuple[Floats, dict[str, Floats]]:
        """Each record's rows; and the sensor's fields with their errors, where estimated."""
        rows = np.zeros(len(self))
        fields = defaultdict[str, Floats](lambda: np.full((2, len(self)), np.nan))
        for draft, records, lanes, _ in self._stacks:
            figures = draft.figures
            rows[records] = figures.rows[lanes]
            for name, errors in figures.errors.items():
                fields[name][:, records] = figures.values[name][lanes], errors[lanes]
        for k, fit in sorted(self.lone.items()):
            if isinstance(fit, Fit):
                rows[k] = fit.n_samples
                for name, error in fit.sensor_stderr.items():
                    fields[name][:, k] = fit.sensor._estimate(name), error
        return rows, fields

    def overview(self, size: int) -> Overview:
        """That of records with `size` entries of theta."""
        fits = {k: each for k, each in self.lone.items() if isinstance(each, Fit)}
        kinds = [each.theta.dtype for each in fits.values()]
        kind = np.result_type(
            float, *{*kinds, *(each.draft.figures.path.dtype for each in self._stacks)}
        )
        theta, stderr = np.full((len(self), size), np.nan, kind), np.full((len(self), size), np.nan)
        loglik, (trusted, relative) = np.full(len(self), np.nan), np.zeros((2, len(self)), bool)
        for k, fit in fits.items():
            theta[k], stderr[k], loglik[k] = fit.theta, fit.stderr, fit.loglik
            trusted[k], relative[k] = fit.trusted, fit.relative
        for draft, records, lanes, failures in self._stacks:
            theta[records], stderr[records] = (
                draft.figures.path[lanes, -1],
                draft.figures.stderr[lanes],
            )
            loglik[records], relative[records] = draft.figures.logliks[lanes, -1], draft.relative
            trusted[records] = ~np.isin(lanes, [*failures])
        errors = {k: each for k in sorted(self.lone) if not isinstance(each := self.lone[k], Fit)}
        return Overview._make([*map(frozen, (theta, stderr, loglik, trusted, relative)), errors])
