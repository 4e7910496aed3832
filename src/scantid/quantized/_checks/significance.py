"""What a score test finds: how surely, and how much."""

from typing import NamedTuple

import numpy as np

from scantid._arrays import Floats
from scantid._linalg import LIFT, Cholesky, along, congruent, factor
from scantid._stack import Each, larger, where

LEVEL = 1e-4  # of each test, so that a sound fit fails any in under 0.2% of records
MATERIAL = 0.035  # of the spread of the output and its noise


class Finding(NamedTuple):
    """The `chance` of so much evidence in a sound record, and the flaw's `size`.

    The size is the rms change of the index, less what chance would give, over the output's spread.
    """

    chance: Each = 1.0
    size: Each = 0.0

    @property
    def significant(self) -> Each:
        """Whether the record shows the flaw."""
        return self.chance < LEVEL

    @property
    def fails(self) -> Each:
        """Whether it is also large enough to matter."""
        return (self.chance < LEVEL) & (self.size > MATERIAL)


LACKING = Finding(0, 1.001 * MATERIAL)  # a failure for want of evidence, which ranks last


def sized(outcomes: Floats, yardstick: Each) -> list[Finding]:
    """From tests' chances and excess squared scores. A flaw of size 1 gives the `yardstick`."""
    chances, excesses = outcomes.T
    return [*map(Finding, np.minimum(chances, 1), np.sqrt(excesses / larger(yardstick, 1e-200)))]


def worst(*findings: Finding) -> tuple[Finding, Each]:
    """The largest that fails, or else the most significant; and its place among them."""
    ranks = [where(each.fails, -each.size, each.chance) for each in findings]
    found, least, place = findings[0], ranks[0], 0
    for k in range(1, len(findings)):
        is_worse = (ranks[k] < least) | ((ranks[k] == least) & (findings[k].size < found.size))
        found, least, place = where(is_worse, (findings[k], ranks[k], k), (found, least, place))
    return found, place


def freedom_of(batches: Each, coloured: Each) -> Each:
    """That of a variance from batches. Without colour, Fisher's floor under it is nearly right."""
    return larger(batches - 1, 1) * where(coloured, 1, 3)


def whitened(
    matrix: Floats, scores: Floats, directions: Floats, lift: float = LIFT
) -> tuple[Cholesky, Floats]:
    """The information along `directions`, and each batch's score along each, given those before.

    The first are the fit's own unknowns. Their scores need not be 0, as on a subsample or under a
    prior: that is Neyman's C(alpha) test.
    """
    model = factor(congruent(matrix, directions), lift)
    return model, model.whiten(along(scores, directions))
