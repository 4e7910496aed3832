from collections.abc import Iterable

from scantid._arrays import Floats
from scantid._stack import Each

def chi_square_chance(freedom: Each, x: Each) -> Each: ...
def group_tests(
    roots: Floats | None, scores: Floats, batches: Each, groups: Iterable[slice], freedom: Each
) -> tuple[Floats, Floats]: ...
def cosine_tests(
    scores: Floats,
    information: Floats,
    batches: Each,
    groups: Iterable[slice],
    coloured: Each,
    boost: Each,
) -> Floats: ...
def tail_surprise(bins: Floats, side_of_one: int, logistic: bool) -> Each: ...
def lone_test(
    scores: Floats, information: Floats, batches: Each, coloured: Each
) -> tuple[Floats, Each, Floats]: ...
def quantile_ranges(samples: Floats, tail: float) -> Floats: ...
