from collections.abc import Iterable

from scantid._arrays import Array, Floats, Integers
from scantid._kernels.tiles import Columns, Maker
from scantid._stack import Each

VALUE: int
SCORE: int
HESSIAN: int
FISHER: int
BITS: int
BELL_FLIPS: int
TABLE_FLIPS: int
CODES: int
SQUARES: int
HEAD_SIZE: int
BIN_COUNT: int

class KernelLink:
    def __init__(
        self,
        kind: int,
        levels: int,
        logistic: bool,
        one_is_below: bool,
        with_own: bool,
        table: Floats,
    ) -> None: ...
    def chances(
        self, x: Floats, code: int, own: Floats, flips: Floats | None, out: Floats
    ) -> None: ...

def carry(cases: Floats, before: float, out: Floats) -> None: ...

class LikelihoodKernel:
    def __init__(
        self, records: Iterable[tuple[Columns, Array, Array | None, Array | None]], unused: int = 0
    ) -> None: ...
    def add(
        self,
        bounds: Integers,
        link: KernelLink,
        order: int,
        points: Floats,
        sums: Floats,
        single: bool = False,
        limits: Floats | None = None,
        binning: tuple[int, Each, Each] | None = None,
        batch: int = 0,
        origin: int = 0,
        maker: Maker | None = None,
    ) -> None: ...
