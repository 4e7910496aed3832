"""The likelihood pass with the further columns that the checks try, on a few runs of rows."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from scantid._arrays import Floats, Integers, frozen
from scantid._engine import Rows, batches, one_run, spread
from scantid._kernels.likelihood import LikelihoodKernel
from scantid._kernels.probes import add_probes
from scantid._kernels.scores import quantile_ranges
from scantid._linalg import diagonal
from scantid._stack import Each, common, larger, own_lanes, smaller, spread_over
from scantid._terms.chart import Frame, Plant, Tangent
from scantid._terms.term import MOST_COLUMNS
from scantid.quantized._model.layout import Kernel
from scantid.quantized._model.links import Link
from scantid.quantized._passes.likelihood import (
    LikelihoodPass,
    batch_length,
    in_kernel,
    information_order,
    nominal,
)
from scantid.quantized._passes.members import Rails
from scantid.quantized._passes.record import SensorRecord
from scantid.quantized._passes.sums import Shape, Sums, filled_batches

RUN = 2752  # rows
MOST_PAST, MOST_AHEAD = 1024, 256  # lags beyond the taps
MOST_INPUTS = 8  # the strongest
RESIDUAL_EDGES = (1, 2, 4, 8, 16)
MOST_LEVELS = 64  # for Fisher's matrix, which holds better than the Hessian on few rows
OUTPUTS = 128  # values of the term that show its spread
IDLE = 1e-3  # a batch's squared score over the mean, below which its columns were at rest
BUSY = 0.25  # the duty below which an input that rests needs more rows
MOST_SPARSITY = 200  # the factor on the rows, to make up for lost and idle ones

Band = tuple[Each, Each, Each]  # a signal, its first lag, and the one after its last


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
    batches: Each
    correlation: Floats
    persistence: Each
    memory: Each  # the correlation with the last residual but one, beyond a Markov chain's
    largest: Each  # residual
    deviation: Each  # of the term's values, by their outer deciles
    rows: int  # lost ones included
    wild: Each  # whether some samples are
    duty: Each  # roughly the share of the rows in which the idlest input moves


def probe_pass(
    likelihood: LikelihoodPass,
    link: Link,
    v: Floats,
    final: Sums,
    wanted: int,
    peak: Band | None,
    duty: float = 1,
    single: bool = False,
) -> Probed:
    """A pass over about `wanted` rows, at the v of a `final` one. A `peak` is one more band.

    Where the inputs move in only a `duty` of the rows, it takes more. The matrix may be in
    `single` precision.
    """
    record, order, whole = likelihood.record, information_order(link, MOST_LEVELS), likelihood.rows
    design, chart = record.design, record.design.chart
    past = min(max(likelihood.nominal // 4, RESIDUAL_EDGES[-1]), MOST_PAST) * design.has_lags
    chosen, forms, responses, lengths = _strongest(record, v, past)
    layout = _layout(forms, past, design.feedback or link.has_band, peak is not None)
    lanes, bands = v.shape[:-1], layout.bands.ravel()
    if peak is not None:
        bands = np.tile(bands, (*lanes, 1))
        bands.T[:3] = peak
    wanted, longest = wanted // design.rails, max(RUN, len(layout.lags))
    runs, length = _runs(likelihood, final, wanted, min(duty / BUSY, 1), longest)
    if chart and not any(chart.cut(runs)):
        runs = one_run(first := chart.stretches[0, 0], min(first + length, len(design)))
    rows = Rows(whole.record, whole.team, runs)

    further = np.zeros((*lanes, layout.width))
    point = np.concatenate([v[..., Kernel.COLUMNS], further, v[..., Kernel.LINK]], -1)
    tangent = (
        Tangent(chart, point[None], record.centres, slopes=True, further=layout.width)
        if chart
        else None
    )
    size, passed = point.shape[-1], v.shape[-1] - design.size - Kernel.LINK_SIZE
    batch = batch_length(int(nominal(rows.count) * max(duty, size / MOST_COLUMNS)), 0)
    (low, high), correlates = link.span(v[..., Kernel.OWN]), past > 0 and peak is None
    kernel_link = in_kernel(link, with_own=link.kind in ("bits", "codes"))
    sizes, spreads = (each[(*own_lanes(), chosen)] for each in (record.sizes, record.spreads))
    fixed = chosen, sizes, responses, lengths, bands, layout.lags
    factors = 10 / (high - low), final.rows / final.weight
    shape, sampled = (len(forms), len(layout.lags) * correlates), OUTPUTS // len(rows.runs) + 1

    def probed(
        opened: LikelihoodKernel, runs: Integers, at: Floats, spoken: Floats, maker: Any = None
    ) -> list[Floats]:
        own = Shape(at.shape[-1], order, len(runs) * -(-length // batch))
        flat = np.zeros((*lanes, own.size + len(forms) + 5))
        lagged = np.zeros((*lanes, *shape))
        outputs = np.empty((*lanes, len(runs), sampled))
        where_to = factors, batch, single, flat, lagged.reshape(*lanes, -1), outputs
        largest = add_probes(opened, runs, kernel_link, order, at, spoken, maker, *fixed, *where_to)
        _, matrix, rest = own.split(flat[..., : own.size])
        assert matrix is not None
        return [matrix, flat[..., own.size :], lagged, own.table(rest), outputs, largest]

    def task(rails: Rails, block: Integers) -> list[tuple[Frame | None, list[Floats]]]:
        if tangent is None:
            return [(None, probed(each, block, point, point[..., : design.size])) for each in rails]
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
    if whole.record.opened and len(blocks) > 1 and not lanes:
        blocks = rows.blocks(likelihood.cost(order, layout.width) + 15, least=length)
    totals, lists = list[Floats](), list[list[Floats]]()

    def take(parts: list[tuple[Frame | None, list[Floats]]]) -> None:
        for frame, (matrix, powers, lagged, table, *rest) in parts:
            if frame:
                frame.add_matrix(lifted := np.zeros((size, size)), matrix)
                matrix, own, table = lifted, table, np.zeros((len(table), size + 1))
                table[:, frame.places], table[:, -1] = frame.lifted(own[:, :-1]), own[:, -1]
            for total, part in zip(totals, (matrix, powers, lagged), strict=False):
                total += part
            totals[:] = totals or (matrix, powers, lagged)
            lists.append([table.copy() if blocks[1:] else table, *rest])

    context = (
        past + max(lengths.tolist(), default=0) + (tangent.memory if tangent else 0),
        -layout.lags.start,
    )
    rows.run(task, blocks, take, multiple=0, context=context)
    (matrix, powers, lagged), (tables, outputs, largest) = totals, zip(*lists, strict=True)
    found = filled_batches(np.concatenate(tables, -2) if tables[1:] else tables[0], batch, 0)
    squares, (energy, products, variance, skipping, wild) = powers[..., :-5], powers.T[-5:]
    count = spread_over((rows.count - len(design) + record.lengths) * design.rails)
    rests = (spreads == 0) & np.array([form.has_lags for form in forms], bool)
    duties = np.where(rests, squares / count / 2, 1).min(-1, initial=1)
    lagged /= np.sqrt(squares / count * spread_over(energy) + 1e-200)[..., None]
    sampled_outputs, unit = np.concatenate(outputs, -2), np.sqrt(variance + (variance == 0))
    return Probed(
        layout,
        chosen,
        matrix,
        found.scores,
        found.count,
        lagged,
        products / unit,
        (skipping - products**2 / energy) / unit,
        functools.reduce(larger, largest),
        quantile_ranges(sampled_outputs.reshape(*lanes, -1, 1), 0.1).T[0, 1] / 2.56,
        rows.count,
        wild > 0,
        larger(duties, BUSY / MOST_SPARSITY),
    )


def _strongest(
    record: SensorRecord, v: Floats, past: int
) -> tuple[Integers, tuple[Probe, ...], Floats, Integers]:
    """The inputs to probe, those with lags first; their forms, responses and those' lengths."""
    design, plants, lanes = record.design, iter(record.design.plants), v.shape[:-1]
    kinds, pieces = list[tuple[Probe, int]](), list[Floats]()
    for _, term, places, inputs in design.parts:
        form = Probe(0 if term.poles else term.taps, term.has_lags, term.feedback)
        if term.poles:
            own = [_impulse_response(next(plants), v, past)[None] for _ in inputs]
        else:
            own = [v[..., places].reshape(*lanes, len(inputs), -1)]
        kinds += [(form, each.shape[-1]) for each in own for _ in range(each.shape[-2])]
        pieces += own
    responses, first = np.zeros((*lanes, design.inputs, max(each[1] for each in kinds))), 0
    for each in pieces:
        responses[..., first : (first := first + each.shape[-2]), : each.shape[-1]] = each

    sizes = record.sizes[..., : design.inputs]
    (moving,) = common(sizes > 0).nonzero()
    chosen, usual = np.zeros((*lanes, 1), np.int64) + moving, moving
    if len(moving) > MOST_INPUTS:
        strengths = sizes * (np.linalg.norm(responses, axis=-1) + 1e-200)
        rest = np.broadcast_to([not form.has_lags for form, _ in kinds], sizes.shape)
        chosen = np.sort(np.lexsort([-strengths, rest, sizes == 0])[..., :MOST_INPUTS])
        usual = common(np.array([kinds.index(each) for each in kinds])[chosen])
    if len(usual) < design.inputs:
        responses = np.take_along_axis(responses, chosen[..., None], -2)
    lengths = np.array([kinds[k][1] for k in usual.tolist()], np.int64)
    responses = np.ascontiguousarray(responses[..., : lengths.max(initial=1)])
    return chosen, tuple(kinds[k][0] for k in usual.tolist()), responses, lengths


def _impulse_response(plant: Plant, v: Floats, most: int) -> Floats:
    """Up to `most` samples, with nearly all of their energy."""
    lattice = plant.lattice(v)
    taps = v[plant.weights] @ lattice.mixing @ lattice.states(np.eye(1, most)[0], plant.taps)
    energies = (taps**2).cumsum()
    return np.asarray(taps[: energies.searchsorted(0.99 * energies[-1]) + 1])


def _runs(
    likelihood: LikelihoodPass, final: Sums, wanted: int, duty: float, length: int
) -> tuple[Integers, int]:
    """Runs and their length: all of a short record, or wherever a long one shows its columns."""
    (first, stop), total = likelihood.rows.runs[0].tolist(), likelihood.nominal
    if total < wanted / duty + length:
        length = -(-total // -(-total // length))
        return one_run(first, stop) if length == total else batches(first, stop, length), length
    assert final.batches is not None and final.matrix is not None
    scores, _, starts, batch, filled = final.batches
    bends = diagonal(final.matrix)[..., Kernel.COLUMNS]
    energies = np.vecdot(scores[..., Kernel.COLUMNS] ** 2, 1 / (bends[..., None, :] + 1e-200))
    is_idle = energies < IDLE * spread_over(energies.sum(-1) / filled)
    starts = common(np.where(is_idle, -1, starts))
    starts = starts[starts >= 0]
    sparsity = smaller(filled * batch / final.rows / duty, MOST_SPARSITY)
    if len(starts) * batch < 0.5 * total:  # then a run must not spill out of its batch
        length = batch // -(-batch // length)
    count, total = int(common(np.ceil(wanted * sparsity / length - 0.5))), len(starts) * batch
    places = (
        spread(0, total, count, length) if count * length < total else np.arange(0, total, length)
    )
    starts = starts[places // batch] + places % batch
    starts = starts[starts < stop]
    return np.column_stack([starts, np.minimum(starts + length, stop)]), length


@functools.lru_cache(64)
def _layout(forms: tuple[Probe, ...], past: int, white: bool, peak: bool) -> ProbeLayout:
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
    bands: dict[str, list[Band]] = {"peak": [(0, 0, 1)] * peak}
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
