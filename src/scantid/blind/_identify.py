"""`identify`."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, Floats, Seed
from scantid._checks import Check, all_pass, verdict
from scantid._engine import Team, native, serial_blas
from scantid.blind._model.models import Model, check_model
from scantid.blind._model.windows import SymbolWindows, windows_for
from scantid.blind._moments import exact
from scantid.blind._moments.statistics import Measured, modelled
from scantid.blind._result import ChannelFit, Step
from scantid.blind._signal import checked_signal, quantiles_of
from scantid.blind._sources import Source, real_and_finite
from scantid.blind._trellis.baum_welch import Population, refine
from scantid.blind._trellis.checks import check_channel
from scantid.blind._trellis.passes import TrellisPass
from scantid.blind._trellis.search import LARGE, Search

FIRST_STARTS, LATER_STARTS = 24, (48, 48, 48, 48)  # of each round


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

    See Also
    --------
    match_cumulants : Its first stage alone.
    equalize : For long, nearly linear channels.

    References
    ----------
    Dai, "Cumulant-based blind identification of two-layer feedforward neural networks".

    Examples
    --------
    >>> import numpy as np
    >>> from scantid import blind, lags
    >>> rng, source = np.random.default_rng(0), blind.pam(2)
    >>> sent = rng.choice(source.levels, 5000)
    >>> received = lags(sent, 2) @ [1, 0.8] + rng.normal(0, 0.1, len(sent))
    >>> abs(blind.identify(received, source, blind.Linear(2)).channel.weights).round(1)
    array([1. , 0.8])
    """
    check_model(model)
    windows = SymbolWindows.every(real_and_finite(source, "identify"), model.taps)
    if start is not None and not isinstance(start, ChannelFit):
        raise TypeError(f"start must be a ChannelFit, not {type(start).__name__}.")
    if start is not None and start.channel.taps > model.taps:
        raise ValueError(f"start has {start.channel.taps} taps, but the model only {model.taps}.")
    signal = checked_signal(received, model.taps)

    with Team(workers, progress) as team, serial_blas():
        measured = Measured.of(signal, model.taps - 1, team)
        quantiles = quantiles_of(signal)  # unlike the moments, these ignore wild samples
        units = centre, scale = float(quantiles.mean()), float(quantiles.std()) or measured.scale
        whole, form = TrellisPass(signal, source, model.taps, team), model._form(windows)
        sizes = 1024, 2048, min(max(8192, 16 * whole.branches), 1 << 16)
        parts = [whole.subsample(size, *units) for size in sizes]
        quantiles = (quantiles - centre) / scale
        search = Search(parts, model, windows, quantiles, np.random.default_rng(rng))

        def candidates() -> Iterator[Population]:
            if start is not None:
                table = (start.channel(windows.symbols[:, : start.channel.taps]) - centre) / scale
                yield search.from_table(Population.of(table[None], start.noise_scale / scale))
            yield search.round(FIRST_STARTS, _matched(signal, search, centre, scale, team))
            yield from map(search.round, LATER_STARTS)

        best, checks = _first_trusted(search, candidates())
        steps, tol = 25 if all_pass(checks) else 3, 0.1 / len(whole) + 2e-6
        final = refine(whole, form, best.parameters, best.noises, steps, tol, units)
        fine = model._form(windows_for(source, model.taps, 16_384))
        fourth = modelled(fine, final.parameters, measured.points)[0][0, measured.points.fourth]

    history = (np.append(best.history[0], final.history[0]) + np.log(scale)).tolist()
    return ChannelFit(
        channel=form.channel(final.parameters[0], *units),
        source=source,
        model=model,
        noise_scale=float(scale * final.noises[0]),
        loglik=-history[-1] * len(signal),
        cumulant_misfit=measured.misfit(fourth * (scale / measured.scale) ** 4),
        history=tuple(map(Step, history)),
        checks=verdict("The channel is", checks),
    )


def _first_trusted(
    search: Search, candidates: Iterator[Population]
) -> tuple[Population, list[Check]]:
    """The likeliest candidate so far, once it passes its checks or there are no more."""

    def checked(found: Population) -> tuple[Population, list[Check]]:
        return found, list(check_channel(search.parts[LARGE], found.tables[0], found.noises[0]))

    best, checks = checked(next(candidates))
    while not all_pass(checks) and (found := next(candidates, None)):
        if found.history[0, -1] < best.history[0, -1] - 1e-3:
            best, checks = checked(found)
    straight = search.straightened(best)
    return (best, checks) if straight is best else checked(straight)


def _matched(signal: Array, search: Search, centre: float, scale: float, team: Team) -> Floats:
    """A start from a few steps of cumulant matching on the head of the record."""
    taps, quantiles, model = search.windows.taps, search.quantiles, search.model
    room = np.ptp(quantiles) / 2
    head = (native(signal[:100_000]) - np.float64(centre)) / scale
    head = head.clip(quantiles[0] - room, quantiles[-1] + room)
    form = model._search_form(windows_for(search.windows.source, taps, 2048), model._degrees[0])
    if np.ptp(head) == 0:
        return exact.starts_from(form, np.eye(taps)[:1], quantiles)[:, :-1]
    measured = Measured.of(head, min(taps - 1, 3), team)
    filters = exact.first_filters(measured, taps, 0, search.rng)[: min(taps + 1, 5)]
    found, costs = exact.match(form, measured, exact.starts_from(form, filters, quantiles), 0.02, 6)
    return found[[costs[-1].argmin()], :-1]
