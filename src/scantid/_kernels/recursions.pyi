from collections.abc import Sequence
from typing import Any

from scantid._arrays import Floats
from scantid._kernels.tiles import Maker

def tabulate(angles: Floats, table: Floats) -> None: ...
def respond(table: Floats, u: Floats, out: Floats) -> None: ...
def add_regression(
    table: Floats,
    taps: int,
    poles: int,
    memory: int,
    u: Floats,
    y: Floats,
    factors: Floats | None,
    gram: Floats,
) -> None: ...

class Recursive(Maker):
    def __init__(
        self, filters: Sequence[tuple[int, int, int, int, Floats, Floats]], has_ramp: bool
    ) -> None: ...
    def enter(self, starts: Sequence[tuple[int, int, float]], ramp: Any) -> None: ...
