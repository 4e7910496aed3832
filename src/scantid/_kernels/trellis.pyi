from collections.abc import Sequence

from scantid._arrays import Array, Floats

HEAD_SIZE: int
STATISTICS: int
MAP: int
VITERBI: int
INVERSE: int
FORECAST: int

class Trellis:
    def __init__(self, means: Floats, noises: Floats, values: Floats, priors: Floats) -> None: ...

class TrellisKernel:
    def __init__(self, pieces: Sequence[Array], origin: int) -> None: ...
    def expect(
        self,
        trellis: Trellis,
        start: int,
        stop: int,
        core: int,
        margin: int,
        first_row: int,
        sums: Floats,
    ) -> None: ...
    def decide(
        self,
        trellis: Trellis,
        start: int,
        core: int,
        margin: int,
        method: int,
        symbols: Floats,
        soft: Floats,
        head: Floats,
        half_distance: float = 0,
        most: float = 1,
        spells: Floats | None = None,
    ) -> tuple[int, int, int]: ...
