"""From the parameters of a design to the columns that a pass makes, stretch by stretch.

Within a *stretch* of rows, no input of a plant has a gap and a trend is straight. The pass then
needs only a few columns, however many parameters there are: for each plant those of
`_kernels.recursions`, and for a trend a ramp.

Parameters, as a pass takes them, are a design's own, then any `passed` through to further signals,
then the intercept and the link's two. The kernel has the lags and those signals first, then the
columns that it makes, then any `further` ones, and last the intercept and the link's two.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scantid._arrays import Floats, Integers
from scantid._kernels.recursions import Recursive
from scantid._terms.lattice import Lattice

NEVER = -(1 << 61)  # the row of a pulse that is not needed
LINK = 3
RISE, LEVEL = np.array([[-1, 1], [0.5, 0.5]])  # of a straight piece, from the values at its ends


class Plant(NamedTuple):
    """One input of a rational term, and where its parameters are.

    It has a run of rows for each *segment* between its gaps. `states` holds the first place of each
    segment's initial state, or -1 if that is at rest.
    """

    name: str
    source: int  # the kernel's input
    weights: slice
    angles: slice
    restarts: Integers  # the row that sees each segment's first sample
    runs: Integers
    states: Integers

    @property
    def taps(self) -> int:
        """The coefficients of its numerator."""
        return int(self.weights.stop - self.weights.start)

    @property
    def poles(self) -> int:
        """Its order."""
        return int(self.angles.stop - self.angles.start)

    def lattice(self, parameters: Floats) -> Lattice:
        """Its filter."""
        return Lattice(parameters[self.angles], self.taps)


class Ramp(NamedTuple):
    """A trend: the first of its parameters, its knots, and the map to its values there."""

    first: int
    knots: Integers
    values: Floats

    def piece(self, k: int) -> tuple[range, Floats, Floats]:
        """The parameters that shape it; and the slopes in those of its rise and of its mean."""
        if k:
            return range(k - 1, k + 1), RISE, LEVEL
        low, high = self.values[:2]
        return range(len(low)), high - low, (high + low) / 2


@dataclass(eq=False)
class Chart:
    """A design's layout, without its signals. `lagged` are the parameters of plain columns."""

    size: int
    lagged: Integers
    plants: list[Plant]
    ramp: Ramp | None
    rows: int

    def __post_init__(self) -> None:
        knots = self.ramp.knots if self.ramp else np.array([0, self.rows])
        edges = np.unique(np.concatenate([knots, *(each.runs.ravel() for each in self.plants)]))
        starts, inside = edges[:-1], np.ones(len(edges) - 1, bool)
        segments = [np.searchsorted(each.runs.ravel(), starts, "right") for each in self.plants]
        for each in segments:
            inside &= each % 2 == 1
        self.stretches = np.column_stack([starts, edges[1:]])[inside]
        self.segments = [(each[inside] // 2).tolist() for each in segments]
        self.pieces = (np.searchsorted(knots, starts[inside], "right") - 1).tolist()
        self.maps: dict[tuple[int, int], dict[tuple[int, int], tuple[Integers, Floats]]] = {}
        """The places and slopes of frames, which without plants serve every point."""
        self.made = sum(each.taps + 2 * each.poles for each in self.plants) + bool(self.ramp)

    def among(self, stretch: int, rail: int, last: Integers) -> Integers:
        """The linear parameters behind the made columns of a stretch, and then some `last`."""
        places: list[int] = []
        for plant, segments in zip(self.plants, self.segments, strict=True):
            first = plant.states[segments[stretch]]
            places += range(plant.weights.start, plant.weights.stop)
            places += range(first, first + plant.poles * (first >= 0))
        if ramp := self.ramp:
            first = ramp.first + rail * (len(ramp.knots) - 1)
            places += [first + each for each in ramp.piece(self.pieces[stretch])[0]]
        return np.array([*places, *last.tolist()])

    def cut(self, runs: Integers) -> Iterator[tuple[int, Integers]]:
        """Each stretch that some ascending runs meet, with their parts in it."""
        first = self.stretches[:, 1].searchsorted(runs[0, 0], "right")
        for stretch in range(first, self.stretches[:, 0].searchsorted(runs[-1, 1])):
            start, stop = self.stretches[stretch].tolist()
            parts = np.minimum(np.maximum(runs, start), stop)
            if len(parts := parts[parts[:, 0] < parts[:, 1]]):
                yield stretch, parts


class Frame(NamedTuple):
    """The kernel's `points` in one stretch, and the chain rule from its sums to the parameters'.

    Its first parameters are those at the first `places`. The `slopes` of the others are by those at
    the remaining places.
    """

    points: Floats
    places: Integers
    slopes: Floats

    def lifted(self, scores: Floats) -> Floats:
        """From scores in the kernel's parameters, along the last axis, to those at `places`."""
        plain = scores.shape[-1] - len(self.slopes)
        return np.concatenate([scores[..., :plain], scores[..., plain:] @ self.slopes], axis=-1)

    def add_matrix(self, total: Floats, matrix: Floats) -> None:
        """Add an information matrix to a contiguous total."""
        entries = (self.places * len(total))[:, None] + self.places
        total.ravel()[entries] += self.lifted(self.lifted(matrix).T)


class Tangent:
    """A chart at some `points` that share their angles; with slopes, at the first of them.

    The inputs are taken less their `centres`.
    """

    def __init__(
        self, chart: Chart, points: Floats, centres: Floats, *, slopes: bool, further: int = 0
    ) -> None:
        self.chart, self._points, self._with_slopes = chart, points, slopes
        self.lattices = [plant.lattice(points[0]) for plant in chart.plants]
        self._rests = [-float(centres[plant.source]) for plant in chart.plants]
        self._filters = [
            (plant.source, plant.taps, plant.poles, each.memory, each.table, each.gains)
            for plant, each in zip(chart.plants, self.lattices, strict=True)
        ]
        self.memory = min(max((each.memory for each in self.lattices), default=0), chart.rows)
        stop = points.shape[1] - LINK - further
        self._plain = np.concatenate([chart.lagged, np.arange(chart.size, stop)])
        self._last = np.arange(stop, points.shape[1])
        self.count, self.size = len(points), len(self._plain) + chart.made + len(self._last)
        self._angles = np.arange(chart.size - sum(each.poles for each in chart.plants), chart.size)
        self._frames: dict[tuple[int, int], Frame] = {}
        self._maps = {} if chart.plants else chart.maps.setdefault((stop, further), {})

    def visit(
        self, runs: Integers, rails: int, maker: Recursive | None = None
    ) -> Iterator[tuple[Recursive, Integers, tuple[int, int]]]:
        """For each stretch and rail: what makes its columns, its runs, and the key of its frame."""
        chart, maker = self.chart, maker or self.maker()
        for stretch, parts in chart.cut(runs):
            starts = []
            for plant, segments, rest in zip(
                chart.plants, chart.segments, self._rests, strict=True
            ):
                row, ringing = (
                    int(plant.restarts[segments[stretch]]),
                    plant.states[segments[stretch]] >= 0,
                )
                starts.append((row, row + plant.taps - 1, 0.0) if ringing else (row, NEVER, rest))
            piece = chart.pieces[stretch]
            maker.enter(starts, chart.ramp.knots[piece : piece + 2] if chart.ramp else ())
            for rail in range(rails):
                yield maker, parts, (stretch, rail)

    def maker(self) -> Recursive:
        """One for a thread."""
        return Recursive(self._filters, bool(self.chart.ramp))

    def frame(self, key: tuple[int, int]) -> Frame:
        """That of a stretch and a rail. The kernel's point is linear in all but the angles."""
        if key not in self._frames:
            if key not in self._maps:
                self._maps[key] = self._map(*key)
            places, slopes = self._maps[key]
            plain, linear = len(self._plain), len(places) - len(self._angles)
            points, ours = np.empty((self.count, self.size)), self._points.take(places[:linear], 1)
            points[:, :plain], points[:, plain:] = (
                ours[:, :plain],
                ours[:, plain:] @ slopes[:, : linear - plain].T,
            )
            self._frames[key] = Frame(points, places, slopes)
        return self._frames[key]

    def _map(self, stretch: int, rail: int) -> tuple[Integers, Floats]:
        chart, point = self.chart, self._points[0]
        segments = [each[stretch] for each in chart.segments]
        places, among = self._plain, chart.among(stretch, rail, self._last)
        slopes = np.zeros((chart.made + len(self._last), len(among) + len(self._angles)))
        row = column = 0
        turn = len(among)
        for plant, segment, lattice in zip(chart.plants, segments, self.lattices, strict=True):
            m, n, first = plant.taps, plant.poles, plant.states[segment]
            count = n * (first >= 0)
            slopes[row : row + m, column : column + m] = lattice.mixing.T
            slopes[range(row + m, row + m + count), range(column + m, column + m + count)] = 1
            if self._with_slopes:
                (driven, ringing, echoed), bend = lattice.slopes, slopes[row:, turn : turn + n]
                bend[:m] = (point[plant.weights] @ driven).T
                bend[m : m + n] = (point[first : first + count] @ ringing[:, :count]).T
                bend[m + n : m + 2 * n] = echoed.T
            row, column, turn = row + m + 2 * n, column + m + count, turn + n
        if chart.ramp:
            _, rise, level = chart.ramp.piece(chart.pieces[stretch])
            slopes[row, column : column + len(rise)], slopes[-LINK, column : column + len(rise)] = (
                rise,
                level,
            )
            column += len(rise)
        slopes.ravel()[chart.made * slopes.shape[1] + column :: slopes.shape[1] + 1] = 1
        return np.concatenate([places, among, self._angles]), slopes
