"""`match_cumulants`."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, Floats, Rng, Seed, as_count, as_flag, check_choice
from scantid._checks import Check, all_pass, verdict
from scantid._engine import Team, serial_blas
from scantid._errors import NotIdentifiableError, option
from scantid.blind._model.forms import Form, Units
from scantid.blind._model.models import Linear, Model, Network, check_model
from scantid.blind._model.windows import MOST_BRANCHES, branches, count_branches, windows_for
from scantid.blind._moments import backprop, exact, hme, me
from scantid.blind._moments.checks import BEYOND, check_match
from scantid.blind._moments.statistics import Measured, modelled
from scantid.blind._moments.tangents import Tangents, first_networks
from scantid.blind._result import ChannelFit, Step
from scantid.blind._signal import checked_signal, quantiles_of
from scantid.blind._sources import ContinuousSource, Source, real_and_finite
from scantid.blind._trellis.baum_welch import noise_alone
from scantid.blind._trellis.checks import check_channel
from scantid.blind._trellis.passes import TrellisPass
from scantid.cumulants import estimate

MOST_LAG, MOST_NONLINEAR_LAG = 15, 7
PAPER_STEPS, BACKPROP_STEPS = 30, 500


class Matches(NamedTuple):
    """Rows of a form's parameters, each followed by its noise, best first; and their histories."""

    form: Form
    rows: Floats
    histories: Sequence[Sequence[float]]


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

    See Also
    --------
    identify : Far more exact, for a finite source.

    References
    ----------
    Dai, "Cumulant-based blind identification of two-layer feedforward neural networks".

    Examples
    --------
    >>> import numpy as np
    >>> from scantid import blind, lags
    >>> rng, source = np.random.default_rng(0), blind.pam(2)
    >>> sent = rng.choice(source.levels, 50_000)
    >>> received = lags(sent, 2) @ [1, 0.5] + rng.normal(0, 0.1, len(sent))
    >>> abs(blind.match_cumulants(received, source, blind.Linear(2)).channel.weights).round(1)
    array([1. , 0.5])
    """
    check_choice(method, "method", ("exact", "me", "hme", "backprop"))
    check_model(model)
    if not isinstance(source, ContinuousSource):
        real_and_finite(source, "match_cumulants")
    if method != "exact" and not isinstance(model, Network):
        raise ValueError(f'method={method!r} is for a Network. Use method="exact" for {model}.')
    most = MOST_LAG if isinstance(model, Linear) else MOST_NONLINEAR_LAG
    remedy = "By default it is taps - 1. Use fewer taps or a smaller lag, or equalize."
    reach = as_count(model.taps - 1 if max_lag is None else max_lag, "max_lag", 0, most, remedy)
    if 2 * reach < model.taps - 1:
        raise NotIdentifiableError(
            f"{option('max_lag')} gives too few cumulants for these taps. Use {model.taps - 1}."
        )
    pieces = as_count(pieces, "pieces", 1, 1000)
    _check_source(source, method)
    signal, generator = checked_signal(received, model.taps), np.random.default_rng(rng)

    with Team(workers, progress) as team, serial_blas():
        measured = Measured.of(signal, reach, team)
        quantiles = (quantiles_of(signal) - measured.centre) / measured.scale
        rough, fine = (windows_for(source, model.taps, count) for count in (4096, 65_536))
        forms = model._matching_form(rough), model._matching_form(fine)
        if method == "exact":
            count = 8 if model.taps > 1 else 1
            filters = exact.first_filters(measured, model.taps, count, generator)
            matches = _completed(*forms, measured, filters, quantiles)
            return _result(signal, model, matches, measured, team)
        assert isinstance(model, Network)
        matches = _paper(method, Units(rough, model.hidden), measured, pieces, generator)
        if as_flag(complete, "complete"):
            filters = rough.best_filters(matches.form.evaluate(matches.rows[:, :-1])[0])
            matches = _completed(*forms, measured, filters, quantiles, matches.histories)
        else:
            matches = _best_alone(Units(fine, model.hidden), matches, measured)
        return _result(signal, model, matches, measured, team)


def _check_source(source: Source | ContinuousSource, method: str) -> None:
    _, variance, third, fourth = source._cumulants()
    skewed = method == "exact" and abs(third) > 1e-3 * variance**1.5
    if not skewed and abs(fourth) <= 1e-3 * variance**2:
        raise NotIdentifiableError(
            "The source's higher cumulants vanish, as a Gaussian's do, so the output's cumulants "
            "cannot tell the channel's phase. Use a skewed, flat or peaked source; for a finite "
            "one, identify does not need them."
        )


def _paper(method: str, network: Units, measured: Measured, pieces: int, rng: Rng) -> Matches:
    """The paper's iteration from one start per tap, in that order. It gives no noise."""
    starts, tangents = first_networks(network, rng), Tangents(network, measured, pieces)
    if method == "backprop":
        found, misfits = backprop.train(network, measured, starts, BACKPROP_STEPS)
        histories = misfits.tolist()
    else:
        runs = [(me if method == "me" else hme).train(tangents, z, PAPER_STEPS) for z in starts]
        found, histories = np.array([run[0] for run in runs]), [run[1] for run in runs]
    return Matches(network, np.pad(found, ((0, 0), (0, 1))), histories)


def _best_alone(form: Form, matches: Matches, measured: Measured) -> Matches:
    """The one with the best objective, given the offset and noise that the output shows."""
    best = int(np.argmin([history[-1] for history in matches.histories]))
    row = matches.rows[best].copy()
    mean, variance = modelled(form, row[None, :-1], measured.points)[0][0, :2]
    row[-2:] = row[-2] - mean, np.sqrt(max(1 - variance, 1e-4))
    return Matches(form, row[None], [matches.histories[best]])


def _completed(
    rough: Form,
    fine: Form,
    measured: Measured,
    filters: Floats,
    quantiles: Floats,
    histories: Sequence[Sequence[float]] | None = None,
) -> Matches:
    """The exact matches from these filters, each with its entry of `histories` or its own."""
    mirror = not np.isclose(rough.windows.cumulants()[[0, 2]], 0, atol=1e-6).all()
    starts = exact.starts_from(rough, np.vstack([filters, -filters][: 1 + mirror]), quantiles)
    starts, costs = exact.match(rough, measured, starts, 0.02, 15)
    starts[:, :-1] = exact.monotonic(rough, starts[:, :-1])
    kept = np.argsort(costs[-1])[: 1 if rough.windows.drawn else 8]
    slack = 0.0 if fine.is_linear else 0.005  # a curve, or a draw, is not exact
    found, costs = exact.match(fine, measured, starts[kept], slack, 30)
    found[:, :-1] = exact.monotonic(fine, found[:, :-1])
    paths = costs.T.tolist() if histories is None else [histories[k % len(filters)] for k in kept]
    order = np.argsort(costs[-1])
    return Matches(fine, found[order], [paths[k] for k in order])


def _result(
    signal: Array, model: Model, matches: Matches, measured: Measured, team: Team
) -> ChannelFit:
    (form, rows, histories), (centre, scale) = matches, (measured.centre, measured.scale)
    source, fourth = form.windows.source, measured.points.fourth
    channels = [form.channel(row[:-1], centre, scale) for row in rows]
    cumulants = modelled(form, rows[:, :-1], measured.points)[0]
    misfits = [measured.misfit(each[fourth]) for each in cumulants]
    best, noise, checks = 0, abs(float(rows[0, -1])), list[Check]()
    if isinstance(source, Source) and count_branches(source, model.taps) <= MOST_BRANCHES:
        # Cumulants cannot fix a small noise, nor choose among channels that match them alike.
        part = TrellisPass(signal, source, model.taps, team).subsample(8192, centre, scale)
        alike = [k for k, misfit in enumerate(misfits) if misfit <= misfits[0] + 0.05]
        windows = branches(source, model.taps)[0]
        tables = (np.array([channels[k](windows) for k in alike]) - centre) / scale
        fitted = noise_alone(part, tables)
        likeliest = int(fitted.history[:, -1].argmin())
        best, noise = alike[likeliest], float(fitted.noises[likeliest])
        checks += check_channel(part, tables[likeliest], noise)
    advice = "" if all_pass(checks) else "Refine it with identify(..., start=fit)."
    second = estimate(signal, 2, model.taps + BEYOND, workers=team.workers)
    checks += check_match(measured, misfits[best], second, model.taps)
    history, by_name = tuple(map(Step, histories[best])), verdict("The channel is", checks, advice)
    fields = channels[best], source, model, noise * scale, None, misfits[best], history
    return ChannelFit(*fields, checks=by_name)
