"""The likelihood pass with the further columns that the checks try, on a few runs of rows."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from scantid._arrays import Floats, Integers, frozen
from scantid._engine import VECTOR, Rows, batches, one_run, spread
from scantid._kernels.likelihood import LikelihoodKernel
from scantid._kernels.probes import add_probes
from scantid._kernels.scores import quantile_ranges
from scantid._terms.term import MOST_COLUMNS
from scantid.quantized._model.layout import Kernel
from scantid.quantized._model.links import Link
from scantid.quantized._passes.likelihood import (
    LikelihoodPass,
    Sums,
    batch_length,
    in_kernel,
    information_order,
    sums_size,
    unpack,
)

RUN = 2752  # rows, which with the lags on either side fill a transform of 4,096
MOST_PAST, MOST_AHEAD = 1024, 256  # lags beyond the taps
MOST_INPUTS = 8  # the strongest
RESIDUAL_EDGES = (1, 2, 4, 8, 16)
MOST_LEVELS = 64  # for Fisher's matrix, which holds better than the Hessian on few rows
OUTPUTS = 128  # values of the term that show its spread
IDLE = 1e-3  # a batch's squared score over the mean, below which its columns were at rest
BUSY = 0.25  # the duty below which an input that rests needs more rows
MOST_SPARSITY = 200  # the factor on the rows, to make up for lost and idle ones

Band = tuple[int, int, int]  # a signal, its first lag, and the one after its last


class ProbeLayout(NamedTuple):
    """The further columns: `bands` as ``add_probes`` takes them, and the columns of each group.

    `lags` is the range that they span, counted from the first tap's.
    """

    lags: range
    bands: Integers
    groups: dict[str, slice]
    width: int


class Probed(NamedTuple):
    """The sums over the runs, with the further columns after the kernel's own.

    The residuals are the slopes of the log-likelihood, at a mean weight of 1. `correlation` is
    theirs with each of the `chosen` inputs at each of the layout's lags, and `persistence` that
    with the last residual. Both are in standard errors under white noise.
    """

    layout: ProbeLayout
    chosen: Integers
    matrix: Floats
    scores: Floats
    correlation: Floats
    persistence: float
    memory: float  # the correlation with the last residual but one, beyond a Markov chain's
    largest: float  # residual
    deviation: float  # of the term's values, by their outer deciles
    rows: int  # lost ones included
    wild: float  # samples
    duty: float  # roughly the share of the rows in which the idlest input moves


def probe_pass(
    likelihood: LikelihoodPass,
    link: Link,
    v: Floats,
    final: Sums,
    wanted: int,
    peak: Band | None,
    duty: float = 1,
) -> Probed:
    """A pass over about `wanted` rows, at the v of a `final` one. A `peak` is one more band.

    Where the inputs move in only a `duty` of the rows, it takes more.
    """
    term, order = likelihood.record.term, information_order(link, MOST_LEVELS)
    whole, (point,) = likelihood.linearised(v[None])
    sizes, p = likelihood.record.sizes[: term.inputs], term.shape[1]
    (chosen,) = sizes.nonzero()
    if len(chosen) > MOST_INPUTS:
        strengths = np.linalg.norm(point[:p].reshape(term.inputs, -1), axis=1) * sizes
        chosen = np.sort(chosen[np.argsort(-strengths[chosen], kind="stable")[:MOST_INPUTS]])
    past = min(max(whole.count // 4, RESIDUAL_EDGES[-1]), MOST_PAST) * term.has_lags
    layout = _layout(len(chosen), term.taps, past, term.feedback, link.has_band, peak)
    rows = Rows(
        whole.record,
        whole.team,
        _runs(whole, final, wanted, min(duty / BUSY, 1), max(RUN, len(layout.lags))),
    )

    point = np.concatenate([point[Kernel.COLUMNS], np.zeros(layout.width), point[Kernel.LINK]])
    length = int(rows.runs[0, 1] - rows.runs[0, 0])
    batch = batch_length(int(rows.count * max(duty, len(point) / MOST_COLUMNS)), 0)
    (low, high), d = link.span(v[Kernel.OWN]), len(point)
    kernel_link = in_kernel(link, with_own=link.kind in ("bits", "codes"))
    fixed = kernel_link, order, point, p, chosen, sizes[chosen], layout.bands, layout.lags
    factors, window = (10 / (high - low), final.rows / final.weight), length + len(layout.lags)
    shape, sampled = (len(chosen) + 1, _smooth(window + 2 * VECTOR)), OUTPUTS // len(rows.runs) + 1

    def task(opened: LikelihoodKernel, block: Integers) -> tuple[Floats, ...]:
        size = sums_size(d, order, len(block) * -(-length // batch))
        flat, traces = np.zeros(size + len(chosen) + 5), np.zeros((len(block), *shape))
        outputs = np.full((len(block), sampled), np.nan)
        flat[-1] = add_probes(opened, block, *fixed, factors, batch, flat[:-1], traces, outputs)
        sums = unpack(flat[:size], d, order, batch)
        assert sums.matrix is not None and sums.batches is not None
        lagged = _lagged_sums(traces, len(layout.lags)) if term.has_lags else flat[:0]
        largest = np.abs(traces[:, -1]).max(axis=1) if link.levels > 2 else flat[:0]
        return sums.matrix, flat[size:].copy(), lagged, sums.batches.scores.copy(), outputs, largest

    # Where a block has to be copied, so are the rows between its runs.
    blocks = list(rows.runs[:, None])
    if whole.record.opened and len(blocks) > 1:
        blocks = rows.blocks(likelihood.cost(order, layout.width) + 15, least=length)
    totals, lists = list[Floats](), list[tuple[Floats, ...]]()

    def take(part: tuple[Floats, ...]) -> None:
        totals[:] = map(np.add, totals, part[:3]) if totals else part[:3]
        lists.append(part[3:])

    rows.run(task, blocks, take, multiple=0, context=(past, -layout.lags.start))
    matrix, powers, lagged = totals
    scores, outputs, largest = (
        map(np.concatenate, zip(*lists, strict=True)) if lists[1:] else lists[0]
    )
    *squares, energy, products, variance, skipping, wild = powers.tolist()
    rests = [not likelihood.record.scales.spreads[k * term.taps] for k in chosen.tolist()]
    duties = [each / rows.count / 2 for each in itertools.compress(squares, rests)]
    errors = [math.sqrt(each / rows.count * energy + 1e-200) for each in squares]
    return Probed(
        layout,
        chosen,
        matrix,
        scores,
        (lagged.T / errors).T if term.has_lags else lagged,
        products / math.sqrt(variance or 1),
        (skipping - products**2 / energy) / math.sqrt(variance or 1),
        max(largest.tolist(), default=0.0),
        quantile_ranges(outputs.reshape(-1, 1), 0.1)[1][0] / 2.56,
        rows.count,
        wild,
        max(min([1, *(duties if term.has_lags else [])]), BUSY / MOST_SPARSITY),
    )


def _lagged_sums(traces: Floats, lags: int) -> Floats:
    """The sums of the residuals times each input at each lag, less the part from their means."""
    spectra = np.fft.rfft(traces)
    cross = (spectra[:, :-1] * spectra[:, -1:].conj()).sum(0)
    cross[:, 0] = 0
    return np.fft.irfft(cross, traces.shape[2])[:, lags - 1 :: -1].copy()


def _runs(
    whole: Rows[LikelihoodKernel], final: Sums, wanted: int, duty: float, length: int
) -> Integers:
    """Equal runs: all of a short record, or some from wherever a long one shows its columns."""
    (first, stop), total = whole.runs[0].tolist(), whole.count
    if total < wanted / duty + length:
        return (
            one_run(first, stop)
            if total <= length
            else batches(first, stop, -(-total // -(-total // length)))
        )
    assert final.batches is not None and final.matrix is not None
    scores, _, starts, batch = final.batches
    energies = scores[:, Kernel.COLUMNS] ** 2 @ (
        1 / (final.matrix.diagonal()[Kernel.COLUMNS] + 1e-200)
    )
    starts = starts[~(energies < IDLE * energies.mean())]
    sparsity = min(len(final.batches.starts) * batch / final.rows / duty, MOST_SPARSITY)
    if len(starts) * batch < 0.5 * total:  # then a run must not spill out of its batch
        length = batch // -(-batch // length)
    count, total = math.ceil(wanted * sparsity / length - 0.5), len(starts) * batch
    places = (
        spread(0, total, count, length) if count * length < total else np.arange(0, total, length)
    )
    starts = starts[places // batch] + places % batch
    starts = starts[starts < stop]
    return np.column_stack([starts, np.minimum(starts + length, stop)])


@functools.lru_cache(64)
def _layout(
    inputs: int, taps: int, past: int, feedback: bool, has_band: bool, peak: Band | None
) -> ProbeLayout:
    """Bands are an octave wide, or two octaves where there are many inputs."""
    ahead = 0 if feedback else past * MOST_AHEAD // MOST_PAST
    ratio, near = (2, 3) if inputs <= 2 else (4, 1)
    depths = [ratio**k - 1 for k in range(11) if ratio**k <= past + 1]
    edges = {
        "tail": [taps + depth for depth in depths],
        "lead": range(-min(near, ahead), 1),
        "white": RESIDUAL_EDGES if past and (feedback or has_band) else (),
    }
    bands: dict[str, list[Band]] = {"peak": [peak] if peak else []}
    bands |= {
        name: [
            (signal, first, stop)
            for signal in ([inputs] if name == "white" else range(inputs))
            for first, stop in itertools.pairwise(each)
        ]
        for name, each in edges.items()
    }
    counts = {name: len(each) for name, each in bands.items()}
    counts |= {"curve": 2 * inputs, "link": 2, "hysteresis": 2}
    stops = itertools.pairwise(itertools.accumulate(counts.values(), initial=0))
    groups = {name: slice(*ends) for name, ends in zip(counts, stops, strict=True)}
    table = np.array([*itertools.chain(*bands.values())], np.int64).reshape(-1, 3)
    return ProbeLayout(range(-ahead, taps + past), frozen(table), groups, sum(counts.values()))


def _smooth(least: int) -> int:
    """A length that is quick to transform: 4, 5 or 6 times a power of 2."""
    unit = 1 << (least - 1).bit_length() - 3
    return next(k * unit for k in (5, 6, 8) if k * unit >= least)
