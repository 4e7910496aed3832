"""`fit_many`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from scantid._arrays import Integers
from scantid._engine import Team, serial_blas
from scantid._errors import MUTED, warn, worded
from scantid._terms.design import Design
from scantid.quantized._fits import Fits
from scantid.quantized._many.outcomes import Answer, Answers
from scantid.quantized._many.records import Records
from scantid.quantized._many.stacks import Solved, plan_for, solve
from scantid.quantized._model.constraints import Constraint
from scantid.quantized._model.priors import Prior
from scantid.quantized._model.sensors import Sensor
from scantid.quantized._report import hidden_offset
from scantid.quantized._request import Request

FEW_STRAYS = 12  # which a stack's thread fits itself, while the others are busy in their kernels


def fit_many(
    regressors: Any,
    readings: Any,
    sensor: Sensor,
    *,
    weights: Any = None,
    within: Constraint | None = None,
    prior: Prior | Mapping[str, Prior | None] | None = None,
    cov: Literal["auto", "fisher", "sandwich"] = "auto",
    tol: float = 1e-6,
    max_iter: int | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Fits:
    """Fit each of many records as `fit` would, in one call. A refused one spoils only itself.

    Parameters
    ----------
    regressors : term, matrix, dict, list or array_like
        What `fit` takes, for all records; or a list with that for each; or an array of shape
        (m, N, p). Every record must have the same number of taps.
    readings : array_like, list, dict or DataFrame
        Shape (m, N), or a list of m vectors of any lengths. A dict has a record under each name,
        and a DataFrame one in each column.
    sensor : Comparator or Quantizer
        What it leaves unstated is estimated for each record.
    weights : array_like or list, optional
        A vector for all records, or in any form that `readings` may take.
    within, prior, cov, tol, max_iter, workers, progress
        As for `fit`.

    Returns
    -------
    Fits

    Raises
    ------
    ValueError, TypeError
        An option is bad, or the arguments do not agree on the records. What is wrong with one
        record is not raised, but kept in `Fits.errors`.

    Warns
    -----
    FitWarning
        Once, if any record is refused, not trusted, or unexpectedly in units of its noise.

    See Also
    --------
    fit : One record.
    Tracker : One record, as it arrives.

    Examples
    --------
    >>> import numpy as np
    >>> from scantid import lags, quantized as qz
    >>> probe = lags(np.random.default_rng(0).standard_normal(20_000), 2)
    >>> sensor = qz.Comparator("above", threshold=0.5, noise_scale=1.0, flips=0.0)
    >>> bits = [qz.simulate(probe, [gain, 0.5], sensor, rng=1) for gain in (0.4, 0.8, 1.2)]
    >>> qz.fit_many(probe, bits, sensor).theta.round(1)
    array([[0.4, 0.5],
           [0.8, 0.5],
           [1.2, 0.5]])
    """
    request, records = (
        Request(sensor, within, prior, cov, tol, max_iter),
        Records(regressors, readings, weights),
    )
    # A copy of any values for each sample serves all the records, and outlasts the user's.
    request = replace(request, sensor=sensor._detached())
    stacks, alone, designs = plan_for(request, records)
    answers = Answers(len(records), request.sensor)

    def by_itself(k: int, team: Team) -> Answer:
        try:
            return request.fit(*records[k], team)
        except (ValueError, TypeError) as refusal:
            refusal.__context__ = None  # like its traceback, that holds on to the solver's arrays
            return refusal.with_traceback(None)

    def together(stack: Integers) -> tuple[Solved | None, dict[int, Answer], list[int]]:
        solved = solve(request, records, stack)
        rest = sorted({*stack.tolist()} - {*(solved.records.tolist() if solved else ())})
        return solved, {k: by_itself(k, Team(1)) for k in rest[:FEW_STRAYS]}, rest[FEW_STRAYS:]

    def take(done: tuple[Solved | None, dict[int, Answer], list[int]]) -> None:
        if done[0]:
            answers.add(done[0])
        answers.lone |= done[1]
        alone.extend(done[2])

    with Team(workers, progress) as team, serial_blas(), worded(MUTED, True):
        if not designs:
            request.fit(*records[0], team)  # to raise its error
        parameters = _parameters(designs)
        team.run(together, stacks, take)
        for k in alone:
            answers.lone[k] = by_itself(k, team)
    fits = Fits(answers, records.names, parameters)
    hint = [hidden_offset()] * sensor._link().hides_offset
    if remarks := fits._remarks() + hint:
        warn(" ".join(remarks))
    return fits


def _parameters(designs: dict[int, Design]) -> tuple[str, ...]:
    """The names of the columns of theta, from the first record of each form."""
    (first, names), *others = ((k, design.names()) for k, design in designs.items())
    for k, theirs in others:
        if len(theirs) != len(names):
            raise ValueError(
                f"Record {k} has {len(theirs)} taps, but record {first} has {len(names)}. Fit "
                "records with different numbers of taps in separate calls."
            )
        if theirs != names and sorted(theirs) == sorted(names):
            raise ValueError(
                f"Record {k} has the columns {theirs}, but record {first} has {names}. Give them "
                "in one order."
            )
    agree = all(theirs == names for _, theirs in others)
    return tuple(names if agree else (f"theta[{k}]" for k in range(len(names))))
