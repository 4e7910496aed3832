"""The likelihood pass with the further columns that the checks try, on a few runs of rows."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from scantid._arrays import Floats, Integers, frozen
from scantid._engine import VECTOR, Rows, batches, one_run, spread
from scantid._kernels.likelihood import LikelihoodKernel
from scantid._kernels.probes import add_probes
from scantid._kernels.scores import quantile_ranges
from scantid._terms.chart import Frame, Plant, Tangent
from scantid._terms.term import MOST_COLUMNS
from scantid.quantized._model.layout import Kernel
from scantid.quantized._model.links import Link
from scantid.quantized._passes.likelihood import (
    LikelihoodPass,
    batch_length,
    in_kernel,
    information_order,
)
from scantid.quantized._passes.record import Rails, SensorRecord
from scantid.quantized._passes.sums import Shape, Sums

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


class Probe(NamedTuple):
    """The form of an input that is probed. A plant has no `taps`: every lag is open to its tail."""

    taps: int
    has_lags: bool
    feedback: bool


class ProbeLayout(NamedTuple):
    """The further columns: `bands` as ``add_probes`` takes them, and the columns of each group.

    `lags` is the range that they span, counted from each input's first tap.
    """

    forms: tuple[Probe, ...]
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
    record, order, whole = likelihood.record, information_order(link, MOST_LEVELS), likelihood.rows
    design, chart = record.design, record.design.chart
    past = min(max(whole.count // 4, RESIDUAL_EDGES[-1]), MOST_PAST) * design.has_lags
    chosen, forms, responses, lengths = _strongest(record, v, past)
    layout = _layout(forms, past, design.feedback or link.has_band, peak)
    runs = _runs(
        whole, final, wanted // design.rails, min(duty / BUSY, 1), max(RUN, len(layout.lags))
    )
    length = int(runs[0, 1] - runs[0, 0])
    if chart and not any(chart.cut(runs)):
        runs = one_run(first := chart.stretches[0, 0], min(first + length, len(design)))
    rows = Rows(whole.record, whole.team, runs)

    point = np.concatenate([v[Kernel.COLUMNS], np.zeros(layout.width), v[Kernel.LINK]])
    tangent = (
        Tangent(chart, point[None], record.centres, slopes=True, further=layout.width)
        if chart
        else None
    )
    batch = batch_length(int(rows.count * max(duty, len(point) / MOST_COLUMNS)), 0)
    (low, high), has_lags, passed = (
        link.span(v[Kernel.OWN]),
        past > 0,
        len(v) - design.size - Kernel.LINK_SIZE,
    )
    kernel_link = in_kernel(link, with_own=link.kind in ("bits", "codes"))
    fixed = chosen, record.sizes[chosen], responses, lengths, layout.bands, layout.lags
    factors, window = (10 / (high - low), final.rows / final.weight), length + len(layout.lags)
    shape, sampled = (len(chosen) + 1, _smooth(window + 2 * VECTOR)), OUTPUTS // len(rows.runs) + 1

    def probed(
        opened: LikelihoodKernel, runs: Integers, at: Floats, spoken: Floats, maker: Any = None
    ) -> list[Floats]:
        own = Shape(len(at), order, len(runs) * -(-length // batch))
        flat, traces = np.zeros(own.size + len(chosen) + 5), np.zeros((len(runs), *shape))
        outputs = np.full((len(runs), sampled), np.nan)
        flat[-1] = add_probes(
            opened,
            runs,
            kernel_link,
            order,
            at,
            spoken,
            maker,
            *fixed,
            factors,
            batch,
            flat[:-1],
            traces,
            outputs,
        )
        sums = own.unpack(flat[: own.size], batch)
        assert sums.matrix is not None and sums.batches is not None
        lagged = _lagged_sums(traces, len(layout.lags)) if has_lags else flat[:0]
        largest = np.abs(traces[:, -1]).max(axis=1) if link.levels > 2 else flat[:0]
        return [
            sums.matrix,
            flat[own.size :].copy(),
            lagged,
            sums.batches.scores.copy(),
            outputs,
            largest,
        ]

    def task(rails: Rails, block: Integers) -> list[tuple[Frame | None, list[Floats]]]:
        if tangent is None:
            return [
                (
                    None,
                    probed(each, block, point, point[: -layout.width - passed - Kernel.LINK_SIZE]),
                )
                for each in rails
            ]
        found: list[tuple[Frame | None, list[Floats]]] = []
        for maker, runs, key in tangent.visit(block, len(rails)):
            frame, plain = tangent.frame(key), len(tangent.chart.lagged)
            spoken = frame.points[
                0, : plain + passed + tangent.chart.made - bool(tangent.chart.ramp)
            ].copy()
            spoken[plain : plain + passed] = 0
            found.append((frame, probed(rails[key[1]], runs, frame.points[0], spoken, maker)))
        return found

    # Where a block has to be copied, so are the rows between its runs.
    blocks = list(rows.runs[:, None])
    if whole.record.opened and len(blocks) > 1:
        blocks = rows.blocks(likelihood.cost(order, layout.width) + 15, least=length)
    matrix, totals, lists = np.zeros((len(point), len(point))), list[Floats](), list[list[Floats]]()

    def take(parts: list[tuple[Frame | None, list[Floats]]]) -> None:
        for frame, (information, powers, lagged, *rest) in parts:
            if frame:
                frame.add_matrix(matrix, information)
                lifted, rest[0] = frame.lifted(rest[0]), np.zeros((len(rest[0]), len(point)))
                rest[0][:, frame.places] = lifted
            else:
                matrix[:] += information
            totals[:] = map(np.add, totals, (powers, lagged)) if totals else (powers, lagged)
            lists.append(rest)

    context = (
        past + max(lengths.tolist(), default=0) + (tangent.memory if tangent else 0),
        -layout.lags.start,
    )
    rows.run(task, blocks, take, multiple=0, context=context)
    (powers, lagged), count = totals, rows.count * design.rails
    scores, outputs, largest = (
        map(np.concatenate, zip(*lists, strict=True)) if lists[1:] else lists[0]
    )
    *squares, energy, products, variance, skipping, wild = powers.tolist()
    rests = [
        not record.spreads[k] and form.has_lags
        for k, form in zip(chosen.tolist(), forms, strict=True)
    ]
    duties = [each / count / 2 for each in itertools.compress(squares, rests)]
    errors = [math.sqrt(each / count * energy + 1e-200) for each in squares]
    return Probed(
        layout,
        chosen,
        matrix,
        scores,
        (lagged.T / errors).T if has_lags else lagged,
        products / math.sqrt(variance or 1),
        (skipping - products**2 / energy) / math.sqrt(variance or 1),
        max(largest.tolist(), default=0.0),
        quantile_ranges(outputs.reshape(-1, 1), 0.1)[1][0] / 2.56,
        rows.count,
        wild,
        max(min([1, *duties]), BUSY / MOST_SPARSITY),
    )


def _strongest(
    record: SensorRecord, v: Floats, past: int
) -> tuple[Integers, tuple[Probe, ...], Floats, Integers]:
    """The inputs to probe, those with lags first; their forms, responses and those' lengths."""
    design, found, plants = record.design, [], iter(record.design.plants)
    for _, term, places, inputs in design.parts:
        form = Probe(0 if term.poles else term.taps, term.has_lags, term.feedback)
        sizes = record.sizes[inputs.start : inputs.stop]
        if term.poles:
            taps = [_impulse_response(next(plants), v, past) for _ in inputs]
        else:
            taps = list(v[places].reshape(len(inputs), -1))
        strengths = sizes
        if design.inputs > MOST_INPUTS:
            strengths = sizes * [math.hypot(*each.tolist()) + 1e-200 for each in taps]
        found += [
            (not term.has_lags, -each, inputs[k], form, taps[k])
            for k, each in enumerate(strengths.tolist())
            if each
        ]
    if len(found) > MOST_INPUTS:
        found = sorted(sorted(found)[:MOST_INPUTS], key=lambda each: each[2])
    lengths = [len(each[4]) for each in found]
    responses = np.zeros((len(found), max(lengths, default=1)))
    for row, each in zip(responses, found, strict=True):
        row[: len(each[4])] = each[4]
    chosen = np.array([each[2] for each in found], np.int64)
    return chosen, tuple(each[3] for each in found), responses, np.array(lengths, np.int64)


def _impulse_response(plant: Plant, v: Floats, most: int) -> Floats:
    """Up to `most` samples, with nearly all of their energy."""
    lattice = plant.lattice(v)
    taps = v[plant.weights] @ lattice.mixing @ lattice.states(np.eye(1, most)[0], plant.taps)
    energies = (taps**2).cumsum()
    return np.asarray(taps[: energies.searchsorted(0.99 * energies[-1]) + 1])


def _lagged_sums(traces: Floats, lags: int) -> Floats:
    """The sums of the residuals times each input at each lag, less the part from their means."""
    spectra = np.fft.rfft(traces)
    cross = (spectra[:, :-1] * spectra[:, -1:].conj()).sum(0)
    cross[:, 0] = 0
    return np.fft.irfft(cross, traces.shape[2])[:, lags - 1 :: -1].copy()


def _runs(whole: Rows[Rails], final: Sums, wanted: int, duty: float, length: int) -> Integers:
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
def _layout(forms: tuple[Probe, ...], past: int, white: bool, peak: Band | None) -> ProbeLayout:
    """Bands are an octave wide, or two octaves where there are many inputs."""
    lagged, inputs = [(k, form) for k, form in enumerate(forms) if form.has_lags], len(forms)
    ahead = 0 if all(form.feedback for _, form in lagged) else past * MOST_AHEAD // MOST_PAST
    ratio, near = (2, 3) if len(lagged) <= 2 else (4, 1)
    depths = [ratio**k - 1 for k in range(11) if ratio**k <= past + 1]
    edges: dict[str, list[tuple[int, Sequence[int]]]] = {
        "tail": [(k, [form.taps + depth for depth in depths]) for k, form in lagged],
        "lead": [(k, range(-min(near, ahead), 1)) for k, form in lagged if not form.feedback],
        "white": [(inputs, RESIDUAL_EDGES)] if past and white else [],
    }
    bands: dict[str, list[Band]] = {"peak": [peak] if peak else []}
    bands |= {
        name: [(signal, *ends) for signal, own in each for ends in itertools.pairwise(own)]
        for name, each in edges.items()
    }
    taps = max([1, *(form.taps for form in forms)])
    counts = {name: len(each) for name, each in bands.items()}
    counts |= {"curve": 2 * inputs, "link": 2, "hysteresis": 2}
    stops = itertools.pairwise(itertools.accumulate(counts.values(), initial=0))
    groups = {name: slice(*ends) for name, ends in zip(counts, stops, strict=True)}
    table = np.array([*itertools.chain(*bands.values())], np.int64).reshape(-1, 3)
    return ProbeLayout(
        forms, range(-ahead, taps + past), frozen(table), groups, sum(counts.values())
    )


def _smooth(least: int) -> int:
    """A length that is quick to transform: 4, 5 or 6 times a power of 2."""
    unit = 1 << (least - 1).bit_length() - 3
    return next(k * unit for k in (5, 6, 8) if k * unit >= least)
