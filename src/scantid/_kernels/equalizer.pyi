from scantid._arrays import Array, Floats, Integers
from scantid._kernels.tiles import Columns

HEAD_SIZE: int
SPELL_LENGTH: int

class Slicer:
    def __init__(self, values: Floats, log_priors: Floats, spacing: float) -> None: ...
    def weigh(
        self, outputs: Array, rails: int, variance: float, means: Array, heights: Array
    ) -> None: ...

def shortest_recurrence(bits: Array) -> int: ...

class EqualizerKernel:
    def __init__(self, columns: Columns, limits: Floats, products: Integers) -> None: ...
    def gram(self, runs: Integers, sums: Floats) -> bool: ...
    def correlate(self, runs: Integers, used: Integers, weights: Floats, sums: Floats) -> None: ...
    def slice(
        self,
        runs: Integers,
        slicer: Slicer,
        filters: Floats,
        sums: Floats,
        levels: Floats | None = None,
        stretch: float = 0,
        symbols: Floats | None = None,
        soft: Floats | None = None,
        spells: Floats | None = None,
    ) -> None: ...
