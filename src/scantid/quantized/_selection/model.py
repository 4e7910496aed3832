"""`select_model`: the user's options, checked."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import as_count, as_vector, check_choice
from scantid._containers import check_aligned, in_memory, index_of
from scantid._engine import Team, serial_blas
from scantid._terms.design import Design
from scantid._terms.lags import lags
from scantid._terms.lattice import MOST_POLES
from scantid._terms.term import Term, numbered, vectors
from scantid._terms.trend import Trend
from scantid.quantized._model.sensors import Sensor, link_of
from scantid.quantized._passes.record import checked_rows
from scantid.quantized._report import report
from scantid.quantized._request import COV_KINDS
from scantid.quantized._result import Fit
from scantid.quantized._selection.chooser import Chooser
from scantid.quantized._selection.contest import Contest

MOST_INPUTS, SHORT = 16, 200_000


def select_model(
    u: ArrayLike | Mapping[str, ArrayLike],
    readings: ArrayLike,
    sensor: Sensor,
    *,
    max_poles: int = 8,
    max_delay: int | None = None,
    initial: Literal["unknown", "zero"] = "unknown",
    feedback: bool = False,
    weights: ArrayLike | None = None,
    cov: Literal["auto", "fisher", "sandwich"] = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> Fit:
    """Fit the dead time, the structure and the order that the record calls for.

    Each input gets `scantid.lags` or `scantid.rational`, whichever has the lowest BIC on the same
    rows, and a `scantid.trend` is added if the offset drifts. Of models that fit about as well, one
    that passes its checks is preferred. The standard errors are those of the chosen model, widened
    for an open dead time. The check `structure` fails if the record cannot make the choice.

    Parameters
    ----------
    u : array_like, shape (N,) or (N, inputs), DataFrame, or dict of vectors
        Up to 16 real inputs.
    readings, sensor, weights, cov, workers, progress
        As for `fit`.
    max_poles : int
        The most to try for each input; 0 allows only `lags`.
    max_delay : int, optional
        The longest dead time to try, in samples. By default it is a quarter of the record.
    initial, feedback
        As for `scantid.rational`. With `feedback`, the dead time is at least 1.

    Returns
    -------
    Fit
        Its `structure` is the chosen one, and its `candidates` hold the runners-up.

    See Also
    --------
    fit : For a given structure.
    Fit.response : The transfer function, gain and step response.

    References
    ----------
    G. Schwarz, "Estimating the dimension of a model", Annals of Statistics 6(2), 1978.

    Examples
    --------
    >>> import numpy as np
    >>> from scantid import rational, quantized as qz
    >>> u = np.random.default_rng(0).standard_normal(20_000)
    >>> sensor = qz.Comparator("above", threshold=0.5, noise_scale=1.0, flips=0.05)
    >>> bits = qz.simulate(rational(u, 1, delay=40), [0.5, -0.9], sensor, rng=1)
    >>> print(qz.select_model(u, bits, sensor).structure["u"])
    rational(u, poles=1, zeros=0, delay=40)
    """
    if isinstance(u, Term | Trend):
        raise TypeError("select_model takes the input signals, and builds the terms itself.")
    first: Any = next(iter(u.values()), u) if isinstance(u, Mapping) else u
    term = lags(
        first,
        1,
        initial=initial,
        feedback=feedback,
    )
    if isinstance(u, Mapping):
        columns = Design({name: as_vector(each, repr(name)) for name, each in u.items()})
        check_aligned(**{repr(name): index_of(each) for name, each in u.items()})
        term = replace(term, signals=tuple(columns.signals), names=tuple(u))
    return select(term, readings, sensor, max_poles, max_delay, weights, cov, workers, progress)


def select(
    term: Term,
    readings: Any,
    sensor: Sensor,
    max_poles: int = 8,
    max_delay: int | None = None,
    weights: Any = None,
    cov: Literal["auto", "fisher", "sandwich"] = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> Fit:
    """That on the inputs of a term."""
    check_choice(cov, "cov", COV_KINDS)
    as_count(term.inputs, "the number of inputs", 1, MOST_INPUTS)
    if term.is_complex or np.iscomplexobj(readings):
        raise TypeError(
            "select_model takes real signals. For complex ones, fit lags with Sparse()."
        )
    least, longest = int(term.feedback), len(term) // 4
    longest = (
        longest
        if max_delay is None
        else min(as_count(max_delay, "max_delay", least), len(term) // 2)
    )
    stated = link_of(sensor, design := Design(term), readings=readings, weights=weights)
    if len(term) <= SHORT:  # so many passes over a few rows are quickest here
        term, readings = (
            replace(term, signals=tuple(map(in_memory, term.signals))),
            in_memory(readings),
        )
    names = term.names or numbered("u", term.inputs)
    if len(set(names)) < len(names):
        raise ValueError(f"The inputs' names repeat: {names}. Give each its own.")
    inputs = {
        name: replace(term, signals=(signal,), names=term.names and (name,))
        for name, signal in zip(names, vectors(term.signals), strict=True)
    }
    with Team(workers, progress) as team, serial_blas():
        contest = Contest(
            inputs, *checked_rows(design, readings, weights), stated.identifiable(), team
        )
        chooser = Chooser(
            contest,
            range(least, max(longest, least) + 1),
            as_count(max_poles, "max_poles", 0, MOST_POLES),
        )
        examined, candidates, judge = chooser.choice()
        return replace(report(examined, sensor, cov, stated, judge), candidates=candidates)
