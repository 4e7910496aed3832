"""`Tracker`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from scantid._arrays import as_count, as_number, frozen, with_fields
from scantid._engine import Team, serial_blas
from scantid._errors import ROWS, warn, worded
from scantid._terms.lags import lags
from scantid.quantized._checks.signal import Information
from scantid.quantized._model.sensors import Sensor, check_sensor
from scantid.quantized._report import report
from scantid.quantized._result import Fit
from scantid.quantized._stream.pieces import Intake
from scantid.quantized._stream.state import MOST_HELD, State
from scantid.quantized._stream.window import Recent

LEAST_MEMORY = 10  # samples for each tap


class Tracker:
    """A fit of `lags` that follows a stream. It pickles, and does not grow with the stream.

    Parameters
    ----------
    sensor : Comparator or Quantizer
        With no value for each sample. What it leaves unstated is estimated.
    taps, delay, feedback
        As for `scantid.lags`.
    memory : float, optional
        The time constant of forgetting, in samples: a row so old has 1/e of the newest's weight. By
        default nothing is forgotten.
    workers : int, optional
        As for `fit`.

    See Also
    --------
    fit : A record that is all at hand.

    Examples
    --------
    >>> import numpy as np
    >>> from scantid import lags, quantized as qz
    >>> u = np.random.default_rng(0).standard_normal(100_000)
    >>> sensor = qz.Comparator("below", threshold=1.0, noise_scale=1.0, flips=0.2)
    >>> bits = qz.simulate(lags(u, 2), [-1, 0.5], sensor, rng=1)
    >>> tracker = qz.Tracker(sensor, 2)
    >>> for k in range(0, 100_000, 500):
    ...     tracker.update(u[k : k + 500], bits[k : k + 500])
    >>> tracker.fit.theta.round(1)
    array([-1. ,  0.5])
    """

    def __init__(
        self,
        sensor: Sensor,
        taps: int,
        *,
        delay: int = 0,
        memory: float | None = None,
        feedback: bool = False,
        workers: int | None = None,
    ) -> None:
        check_sensor(sensor)
        self._sensor, link = sensor, sensor._link()
        if link.thresholds is not None or link.flips is not None:
            raise ValueError(
                "A Tracker's sensor cannot have a threshold or flips for each sample. Give a "
                "threshold that moves as one more column of u."
            )
        term = lags(np.empty(0), taps, delay=delay, feedback=feedback)
        if abs(delay) > MOST_HELD:
            raise ValueError(f"delay is {delay:,}; a Tracker's limit is {MOST_HELD:,} either way.")
        memory = math.inf if memory is None else as_number(memory, "memory", positive=True)
        if memory < LEAST_MEMORY * taps:
            raise ValueError(
                f"memory is {memory:g}, but {taps} taps need at least {LEAST_MEMORY * taps}. It "
                "is a time constant in samples: a forgetting factor f is a memory of 1 / (1 - f)."
            )
        self._state = State(link.identifiable(), memory, Recent(term), Intake(link.levels))
        self._workers = None if workers is None else as_count(workers, "workers")
        self._outcome: Fit | str | None = None

    def __repr__(self) -> str:
        state, term = self._state, self._state.window.term
        memory = f"{state.memory:g}" if state.memory < math.inf else None
        samples = state.window.end + state.intake.rows
        return f"Tracker(taps={term.taps}, delay={term.delay}, memory={memory}, samples={samples})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_state": self._advanced(self._state), "_outcome": None}

    def update(self, u: Any, readings: Any) -> None:
        """Take the next piece of the stream. If it is refused, the tracker stays as it was.

        Parameters
        ----------
        u : array_like, shape (N,) or (N, inputs)
            Any number of samples, each after the last piece's. NaN is a lost one.
        readings : array_like, shape (N,)
            As for `fit`.

        Raises
        ------
        ValueError, TypeError
            The piece holds something that is no sample or reading, or is unlike the earlier ones.

        Warns
        -----
        FitWarning
            When it first leaves out a wild sample, or drops rows that have given no firm fit.
        """
        state = self._state
        for part in state.intake.taken_apart(u, readings):
            state = with_fields(state, intake=state.intake.extended(*part))
            state = self._advanced(state) if state.is_full else state
        if state is not self._state:
            self._adopt(state)

    @property
    def fit(self) -> Fit | None:
        """The `Fit` of the stream so far, or None if there is none; see `refusal`.

        It is worked out when it is first read after an update, and warns then if it is not trusted.
        """
        return outcome if isinstance(outcome := self._worked_out(), Fit) else None

    @property
    def refusal(self) -> str | None:
        """Why there is no `fit`, or None if there is one."""
        return outcome if isinstance(outcome := self._worked_out(), str) else None

    @contextmanager
    def _team(self) -> Iterator[Team]:
        with Team(self._workers) as team, serial_blas(), np.errstate(all="ignore"):
            yield team

    def _advanced(self, state: State) -> State:
        with self._team() as team:
            return state.advanced(team)

    def _adopt(self, state: State) -> None:
        if state.dropped and not self._state.dropped:
            warn(
                f"{MOST_HELD:,} rows have given no firm fit, so the tracker drops older ones until "
                "it has one. See its fit, or its refusal."
            )
        if state.wild and not self._state.wild:
            warn(
                f"The tracker leaves out wild samples of u that the readings contradict, such as "
                f"{state.wild}. If they mark lost samples, write NaN there."
            )
        self._state, self._outcome = state, None

    def _worked_out(self) -> Fit | str:
        if self._outcome is None:
            with self._team() as team:
                self._adopt(self._state.advanced(team))
                try:
                    self._outcome = self._fitted(team)
                except ValueError as refusal:
                    self._outcome = str(refusal)
        return self._outcome

    def _fitted(self, team: Team) -> Fit | str:
        state = self._state
        examined, origin = state.examined(team), 0 if state.anchor else state.window.origin
        for each in examined.diagnostics:
            if isinstance(each, Information) and each.finding.fails:
                return each.check().message
        with worded(ROWS, lambda row: f"row {origin + row}"):
            fit = report(examined, self._sensor, "auto", self._sensor._link())
        return replace(fit, course=frozen(fit.course + np.array([origin, 0, 0]))) if origin else fit
