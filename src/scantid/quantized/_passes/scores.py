"""The compiled tests on the sums of a pass's batches, and on readings."""

from scantid._kernels.scores import (
    chi_square_chance,
    cosine_tests,
    group_tests,
    lone_test,
    tail_surprise,
)
from scantid._kernels.tiles import shortest_runs

__all__ = [
    "chi_square_chance",
    "cosine_tests",
    "group_tests",
    "lone_test",
    "shortest_runs",
    "tail_surprise",
]
