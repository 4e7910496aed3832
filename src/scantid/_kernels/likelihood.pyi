from scantid._arrays import Array, Floats, Integers
from scantid._kernels.tiles import Columns

VALUE: int
SCORE: int
HESSIAN: int
FISHER: int
BITS: int
BELL_FLIPS: int
TABLE_FLIPS: int
CODES: int
SQUARES: int
CURVE_SHAPE: tuple[int, int]
HEAD_SIZE: int
BIN_COUNT: int

def distribute(x: Floats, logistic: bool) -> None: ...

class Link:
    def __init__(
        self,
        kind: int,
        levels: int,
        logistic: bool,
        one_is_below: bool,
        with_own: bool,
        table: Floats,
    ) -> None: ...

class Readings:
    def __init__(
        self, columns: Columns, readings: Array, weights: Array | None, flips: Array | None
    ) -> None: ...
    def add(
        self,
        bounds: Integers,
        link: Link,
        order: int,
        points: Floats,
        sums: Floats,
        single: bool = False,
        limits: Floats | None = None,
        binning: tuple[int, float, float] | None = None,
        batch: int = 0,
        batch_origin: int = 0,
    ) -> None: ...
