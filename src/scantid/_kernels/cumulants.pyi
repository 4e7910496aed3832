from collections.abc import Sequence

from scantid._arrays import Floats, Integers

class Moments:
    def __init__(
        self, sums: Floats, shares: Floats, counts: Floats, order: int, parts: int, segmented: bool
    ) -> None: ...
    def estimate(
        self,
        signs: Sequence[int],
        lags: Integers,
        values: Floats,
        spreads: Floats,
        each: Floats | None = None,
        raw: bool = False,
    ) -> None: ...
