"""`match_cumulants`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from scantid._arrays import Array, Floats, Seed, as_count, as_flag, check_choice
from scantid._engine.team import Team
from scantid._errors import NotIdentifiableError
from scantid.blind._model.forms import Cascade, Form, Units
from scantid.blind._model.models import Linear, Model, Network, check_model
from scantid.blind._model.windows import MOST_BRANCHES, Inputs, branches, count_branches, inputs_for
from scantid.blind._moments import exact as _exact
from scantid.blind._moments.experts import Tangents, backpropagate, first_networks
from scantid.blind._moments.statistics import Measured, modelled
from scantid.blind._result import ChannelFit, channel_fit
from scantid.blind._signal import checked_signal, quantiles_of
from scantid.blind._sources import ContinuousSource, Source, real_and_finite
from scantid.blind._trellis.baum_welch import noise_alone
from scantid.blind._trellis.checks import doubt
from scantid.blind._trellis.passes import Recording
from scantid.cumulants import estimate

MOST_LAG, MOST_NONLINEAR_LAG = 15, 7
PAPER_STEPS, BACKPROP_STEPS = 30, 500


def match_cumulants(
    received: ArrayLike,
    source: Source | ContinuousSource,
    model: Model,
    *,
    method: Literal["exact", "me", "hme", "backprop"] = "exact",
    max_lag: int | None = None,
    pieces: int = 15,
    complete: bool = True,
    rng: Seed = 0,
    workers: int | None = None,
    progress: bool = False,
) -> ChannelFit:
    """Fit a channel to the cumulants of its output.

    For a finite source, `identify` starts here and ends far closer.

    Parameters
    ----------
    received : array_like, shape (N,)
        Real, one sample a symbol.
    source : Source or ContinuousSource
        Real, and not Gaussian.
    model : Linear, Wiener, Hammerstein, Sandwich or Network
    method : {"exact", "me", "hme", "backprop"}
        ``"exact"`` matches the model's true cumulants of orders 1 to 4. The others are the
        paper's, for a `Network`: its mixture of experts, its two-level method, and its baseline.
    max_lag : int, optional
        By default taps - 1; at most 15 for `Linear` and 7 for the others.
    pieces : int
        The paper's K: the tangents that stand for a sigmoid.
    complete : bool
        Finish the paper's methods as ``"exact"`` would, from their best linear approximation.
        Without that, their networks do not recover the symbols.
    rng : int, Generator or None
        For the starts. The default makes two calls agree.
    workers : int, optional
        Threads; by default the CPUs that the process may use. The result does not depend on it.
    progress : bool
        Show a progress bar.

    Returns
    -------
    ChannelFit
    """
    check_choice(method, "method", ("exact", "me", "hme", "backprop"))
    check_model(model)
    if not isinstance(source, ContinuousSource):
        real_and_finite(source, "match_cumulants")
    if method != "exact" and not isinstance(model, Network):
        raise ValueError(f'method={method!r} is for a Network. Use method="exact" for {model}.')
    reach = model.taps - 1 if max_lag is None else as_count(max_lag, "max_lag", 0)
    if reach > (most := MOST_LAG if isinstance(model, Linear) else MOST_NONLINEAR_LAG):
        raise ValueError(
            f"max_lag, by default taps - 1, is {reach}; the limit for {model} is {most}. Use fewer "
            "taps or a smaller max_lag, or equalize."
        )
    if 2 * reach < model.taps - 1:
        raise NotIdentifiableError(
            f"max_lag={reach} gives too few cumulants for {model.taps} taps. Use {model.taps - 1}."
        )
    if not 1 <= as_count(pieces, "pieces") <= 1000:
        raise ValueError(f"pieces must be at most 1,000, not {pieces}.")
    _check_source(source, method)
    signal, generator = checked_signal(received, model.taps), np.random.default_rng(rng)

    with Team(workers, progress) as team:
        measured = Measured.of(signal, reach, team)
        quantiles = (quantiles_of(signal) - measured.centre) / measured.scale
        rough, fine = (inputs_for(source, model.taps, count) for count in (4096, 65_536))
        if method == "exact":
            count = 8 if model.taps > 1 else 1
            filters = _exact.first_filters(measured, model.taps, count, generator)
            rivals = _completed(model, rough, fine, measured, filters, quantiles)
        else:
            assert isinstance(model, Network)
            network = Units(rough, model.hidden)
            found, histories = _paper(method, network, measured, pieces, generator)
            if as_flag(complete, "complete"):
                filters = rough.best_filters(network.evaluate(found)[0])
                rivals = _completed(model, rough, fine, measured, filters, quantiles, histories)
            else:
                best = int(np.argmin([each[-1] for each in histories]))
                form, parameters = replace(network, inputs=fine), np.append(found[best], 0)
                mean, variance = modelled(form, parameters[None, :-1], measured.points)[0][0, :2]
                parameters[-2:] = parameters[-2] - mean, np.sqrt(max(1 - variance, 1e-4))
                rivals = form, parameters[None], [histories[best]]
        return _result(signal, model, *rivals, measured, team)


def _check_source(source: Source | ContinuousSource, method: str) -> None:
    _, variance, third, fourth = source._cumulants()
    skewed = method == "exact" and abs(third) > 1e-3 * variance**1.5
    if not skewed and abs(fourth) <= 1e-3 * variance**2:
        raise NotIdentifiableError(
            "The source's higher cumulants vanish, as a Gaussian's do, so the output's cumulants "
            "cannot tell the channel's phase. Use a skewed, flat or peaked source; for a finite "
            "one, identify does not need them."
        )


def _paper(
    method: str, network: Units, measured: Measured, pieces: int, rng: np.random.Generator
) -> tuple[Floats, list[Sequence[float]]]:
    """The paper's iteration from one start per tap: the networks, and each one's history."""
    starts = first_networks(network, rng)
    if method == "backprop":
        found, costs = backpropagate(network, measured, starts, BACKPROP_STEPS)
        return found, costs.T.tolist()
    tangents = Tangents(network, measured, pieces)
    runs = [
        (tangents.mixture if method == "me" else tangents.hierarchy)(start, PAPER_STEPS)
        for start in starts
    ]
    return np.array([run[0] for run in runs]), [run[1] for run in runs]


def _completed(
    model: Model,
    rough: Inputs,
    fine: Inputs,
    measured: Measured,
    filters: Floats,
    quantiles: Floats,
    histories: Sequence[Sequence[float]] | None = None,
) -> tuple[Form, Floats, list[Sequence[float]]]:
    """The matches from these filters, best first, each with its entry of `histories` or its own."""
    form = model._matching_form(rough)
    mirror = not np.isclose(rough.cumulants()[[0, 2]], 0, atol=1e-6).all()
    starts = _exact.starts_from(form, np.vstack([filters, -filters][: 1 + mirror]), quantiles)
    starts, costs = _exact.match(form, measured, starts, 0.02, 15)
    starts[:, :-1] = _monotonic(form, starts[:, :-1])
    kept = np.argsort(costs[-1])[: 1 if rough.drawn else 8]
    form = model._matching_form(fine)
    slack = 0.0 if form.is_linear else 0.005  # a curve, or a draw, is not exact
    found, costs = _exact.match(form, measured, starts[kept], slack, 30)
    found[:, :-1] = _monotonic(form, found[:, :-1])
    order = np.argsort(costs[-1])
    paths = [
        costs[:, k].tolist() if histories is None else histories[kept[k] % len(filters)]
        for k in order
    ]
    return form, found[order], paths


def _monotonic(form: Form, parameters: Floats) -> Floats:
    """Sort a Hammerstein curve's values: no cumulant sees the order of equally likely ones."""
    inputs = form.inputs
    if not isinstance(form, Cascade) or form.front > 1 or form.degree == 1:
        return parameters
    if isinstance(inputs.source, Source) and np.ptp(inputs.source.probabilities) > 1e-9:
        return parameters
    x, sorted_rows = np.unique(inputs.x[0]), parameters.copy()
    for row in sorted_rows:
        basis = chebyshev.chebvander(np.sign(row[0]) * x, form.degree)
        values = basis[:, 1:] @ row[form.taps : -1]
        rising = np.sort(values)
        target = max(rising, rising[::-1], key=lambda each: abs((x - x.mean()) @ each))
        series = np.linalg.lstsq(basis, target)[0]
        row[form.taps : -1], row[-1] = series[1:], row[-1] + series[0] * row[1 : form.taps].sum()
    return sorted_rows


def _result(
    signal: Array,
    model: Model,
    form: Form,
    rivals: Floats,
    histories: Sequence[Sequence[float]],
    measured: Measured,
    team: Team,
) -> ChannelFit:
    source, fourth = form.inputs.source, measured.points.fourth
    units = measured.centre, measured.scale
    channels = [form.channel(row[:-1], *units) for row in rivals]
    misfits = np.array(
        [measured.misfit(row[fourth]) for row in modelled(form, rivals[:, :-1], measured.points)[0]]
    )
    best, noise, reason = 0, abs(float(rivals[0, -1])), None
    if isinstance(source, Source) and count_branches(source, model.taps) <= MOST_BRANCHES:
        # Cumulants cannot fix a small noise, nor choose among channels that match them alike.
        part = Recording(signal, source, model.taps, team).part(8192, *units)
        windows, alike = (
            branches(source, model.taps)[0],
            np.flatnonzero(misfits <= misfits[0] + 0.05),
        )
        tables = (
            np.array([channels[k](windows) for k in alike]) - measured.centre
        ) / measured.scale
        fitted = noise_alone(part, tables)
        likeliest = int(fitted.history[:, -1].argmin())
        best, noise = int(alike[likeliest]), float(fitted.noises[likeliest])
        if reason := doubt(part, tables[likeliest], noise):
            reason += ". Refine it with identify(..., start=fit)"
    misfit = float(misfits[best])
    chance = np.sqrt(measured.cov.diagonal()[fourth].sum()) / np.linalg.norm(
        measured.values[fourth]
    )
    if chance > 0.4:
        reason = "the measured cumulants are mostly sampling error, or due to a few wild samples"
    elif misfit > 0.1 + 2 * chance:
        reason = f"its cumulants miss the measured ones by {misfit:.0%}"
    beyond = estimate(signal, 2, model.taps + 15, workers=team.workers)
    if np.any((np.abs(beyond.values) > 0.02 * beyond[0] + 6 * beyond.stderr)[model.taps :]):
        reason = "the output is correlated beyond its memory; try more taps"
    return channel_fit(
        channels[best], source, model, noise * measured.scale, None, misfit, histories[best], reason
    )
