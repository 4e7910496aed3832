"""The compiled tests on the sums of a pass's batches."""

from scantid._kernels.scores import (
    chi_square_chance,
    cosine_tests,
    group_tests,
    lone_test,
    tail_surprise,
)

__all__ = ["chi_square_chance", "cosine_tests", "group_tests", "lone_test", "tail_surprise"]
