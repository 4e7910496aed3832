"""`identify`."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, Floats, Seed
from scantid._engine.blocks import native
from scantid._engine.team import Team
from scantid.blind._model.models import Model, check_model
from scantid.blind._model.windows import Inputs, inputs_for
from scantid.blind._moments import exact as _exact
from scantid.blind._moments.statistics import Measured, modelled
from scantid.blind._result import ChannelFit, channel_fit
from scantid.blind._signal import checked_signal, quantiles_of
from scantid.blind._sources import Source, real_and_finite
from scantid.blind._trellis.baum_welch import Population, refine
from scantid.blind._trellis.checks import doubt
from scantid.blind._trellis.passes import Recording
from scantid.blind._trellis.search import Search

ROUNDS = (24, 48, 48, 48, 48)  # the starts of each


def identify(
    received: ArrayLike,
    source: Source,
    model: Model,
    *,
    start: ChannelFit | None = None,
    rng: Seed = 0,
    workers: int | None = None,
    progress: bool = False,
) -> ChannelFit:
    """Find the most likely channel from its output alone.

    Cumulant matching gives one start of a search by Baum-Welch, which is repeated with new starts
    until the data no longer contradict the result, five times at most.

    Parameters
    ----------
    received : array_like, shape (N,)
        Real, one sample a symbol.
    source : Source
        Real. Its levels to the power taps may be at most 65,536.
    model : Linear, Wiener, Hammerstein, Sandwich or Network
    start : ChannelFit, optional
        A fit to refine. The search runs only if the result is not trusted.
    rng : int, Generator or None
        For the starts. The default makes two calls agree.
    workers : int, optional
        Threads; by default the CPUs that the process may use. The result does not depend on it.
    progress : bool
        Show a progress bar.

    Returns
    -------
    ChannelFit
        No blind method can know the delay, or tell a symmetric alphabet from its mirror image.
    """
    check_model(model)
    inputs = Inputs.every(real_and_finite(source, "identify"), model.taps)
    if start is not None and not isinstance(start, ChannelFit):
        raise TypeError(f"start must be a ChannelFit, not {type(start).__name__}.")
    if start is not None and start.channel.taps > model.taps:
        raise ValueError(f"start has {start.channel.taps} taps, but the model only {model.taps}.")
    signal = checked_signal(received, model.taps)

    with Team(workers, progress) as team:
        measured = Measured.of(signal, model.taps - 1, team)
        quantiles = quantiles_of(signal)  # unlike the moments, these ignore wild samples
        centre, scale = float(quantiles.mean()), float(quantiles.std()) or measured.scale
        whole = Recording(signal, source, model.taps, team)
        sizes = 1024, 2048, max(8192, 16 * whole.branches)
        small, middle, large = (whole.part(min(size, 1 << 16), centre, scale) for size in sizes)
        search = Search(
            small,
            middle,
            large,
            model,
            inputs,
            (quantiles - centre) / scale,
            np.random.default_rng(rng),
        )

        best, reason = None, None
        for starts in (0,) * (start is not None) + ROUNDS:
            if start is not None and not starts:
                table = (
                    start.channel(inputs.windows[:, : start.channel.taps])[None] - centre
                ) / scale
                found = search.from_table(
                    Population(table, table, np.array([start.noise_scale / scale]), table[:, :0])
                )
            else:
                found = search.round(
                    starts,
                    _matched(signal, search, centre, scale, team) if starts == ROUNDS[0] else None,
                )
            if best is None or found.history[0, -1] < best.history[0, -1] - 1e-3:
                best, reason = found, doubt(large, found.tables[0], found.noises[0])
            if reason is None:
                break

        assert best is not None
        straight, form = search.straightened(best), model._form(inputs)
        if straight is not best:
            best, reason = straight, doubt(large, straight.tables[0], straight.noises[0])
        final = refine(
            whole,
            form,
            best.parameters,
            best.noises,
            3 if reason else 25,
            0.1 / len(whole) + 2e-6,
            (centre, scale),
        )
        channel = form.channel(final.parameters[0], centre, scale)

    exact = model._form(inputs_for(source, model.taps, 16_384))
    fourth = modelled(exact, final.parameters, measured.points)[0][0, measured.points.fourth]
    misfit = measured.misfit(fourth * (scale / measured.scale) ** 4)
    history = np.append(best.history[0], final.history[0]) + np.log(scale)
    noise, loglik = float(scale * final.noises[0]), -float(history[-1]) * len(signal)
    return channel_fit(channel, source, model, noise, loglik, misfit, history.tolist(), reason)


def _matched(signal: Array, search: Search, centre: float, scale: float, team: Team) -> Floats:
    """A start from a few steps of cumulant matching on the head of the record."""
    taps, quantiles = search.inputs.taps, search.quantiles
    room = np.ptp(quantiles) / 2
    head = ((native(signal[:100_000]) - np.float64(centre)) / scale).clip(
        quantiles[0] - room, quantiles[-1] + room
    )
    form = search.model._search_form(
        inputs_for(search.inputs.source, taps, 2048), search.model._degrees[0]
    )
    if np.ptp(head) == 0:
        return _exact.starts_from(form, np.eye(taps)[:1], quantiles)[:, :-1]
    measured = Measured.of(head, min(taps - 1, 3), team)
    filters = _exact.first_filters(measured, taps, 0, search.rng)[: min(taps + 1, 5)]
    found, costs = _exact.match(
        form, measured, _exact.starts_from(form, filters, quantiles), 0.02, 6
    )
    return found[[costs[-1].argmin()], :-1]
