from collections.abc import Sequence

from scantid._arrays import Array, Floats

def readable(array: Array) -> bool: ...
def shortest_runs(readings: Array) -> tuple[int, int]: ...

class Maker: ...

class Columns:
    def __init__(
        self,
        arrays: Sequence[Array],
        origin: int,
        taps: Sequence[int],
        delays: Sequence[int],
        centres: Floats,
        pad_with_centre: bool = False,
        last_as_sides: bool = False,
        guards: Sequence[int] | None = None,
        gains: Sequence[float] | None = None,
    ) -> None: ...
    def multiply(
        self, first: int, factors: Floats, out: Floats, maker: Maker | None = None
    ) -> None: ...
