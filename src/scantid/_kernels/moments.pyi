from collections.abc import Sequence

from scantid._arrays import Array, Floats, Integers

def cost(order: int, parts: int, max_lag: int) -> tuple[float, int]: ...
def offsets(order: int, parts: int, max_lag: int) -> list[int]: ...

class MomentKernel:
    def __init__(self, pieces: Sequence[Array], origin: int) -> None: ...
    def total(self, runs: Integers, reference: complex) -> complex: ...
    def copy(self, run: Integers, reference: complex, shift: complex, out: Floats) -> None: ...
    def add(
        self,
        runs: Integers,
        end: int,
        reference: complex,
        shift: complex,
        order: int,
        max_lag: int,
        sums: Floats,
    ) -> None: ...
    def add_segments(
        self, runs: Integers, length: int, step: int, order: int, max_lag: int, sums: Floats
    ) -> None: ...
