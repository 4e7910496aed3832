"""What a score test finds: how surely, and how much."""

import math
from typing import NamedTuple

from scantid._arrays import Floats
from scantid._linalg import Cholesky, factor

LEVEL = 1e-4  # of each test, so that a sound fit fails any in under 0.2% of records
MATERIAL = 0.035  # of the spread of the output and its noise


class Finding(NamedTuple):
    """The `chance` of so much evidence in a sound record, and the flaw's `size`.

    The size is the rms change of the index, less what chance would give, over the output's spread.
    """

    chance: float = 1.0
    size: float = 0.0

    @property
    def significant(self) -> bool:
        """Whether the record shows the flaw."""
        return self.chance < LEVEL

    @property
    def fails(self) -> bool:
        """Whether it is also large enough to matter."""
        return self.chance < LEVEL and self.size > MATERIAL


LACKING = Finding(0, 1.001 * MATERIAL)  # a failure for want of evidence, which ranks last


def sized(outcomes: list[tuple[float, float]], yardstick: float) -> list[Finding]:
    """From tests' chances and excess squared scores. A flaw of size 1 gives the `yardstick`."""
    yardstick = max(yardstick, 1e-200)
    return [Finding(min(chance, 1.0), math.sqrt(excess / yardstick)) for chance, excess in outcomes]


def worst(*findings: Finding) -> Finding:
    """The largest that fails, or else the most significant."""
    failed = [each for each in findings if each.fails]
    return max(failed, key=lambda each: each.size) if failed else min(findings)


def freedom_of(batches: float, coloured: bool) -> float:
    """That of a variance from batches. Without colour, Fisher's floor under it is nearly right."""
    return max(batches - 1, 1) * (1 if coloured else 3)


def whitened(matrix: Floats, scores: Floats, directions: Floats) -> tuple[Cholesky, Floats]:
    """The information along `directions`, and each batch's score along each, given those before.

    The first are the fit's own unknowns. Their scores need not be 0, as on a subsample or under a
    prior: that is Neyman's C(alpha) test.
    """
    model = factor(directions.T @ matrix @ directions)
    return model, model.whiten(scores @ directions)
