"""Where a pass runs: the protocol of a back end, and the one for this process's threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from scantid._arrays import Array, Integers
from scantid._containers import in_memory
from scantid._engine.team import Team

Fetch: TypeAlias = Callable[[int, int], list[Array]]  # rows from a start to a stop, of each array
Take: TypeAlias = Callable[[Any], object]


@dataclass(frozen=True, slots=True)
class Job:
    """``run(fetch, block)``, which reads `before` and `after` rows on either side of its block.

    A back end may cut runs again at a `multiple` of rows, unless that is 0. It may add up the
    results of an `additive` job before it hands them over.
    """

    run: Callable[[Fetch, Integers], Any]
    before: int = 0
    after: int = 0
    multiple: int = 0
    additive: bool = False


class Backend(Protocol):
    """Arrays of equal length, wherever they lie."""

    def run(self, job: Job, blocks: Sequence[Integers], team: Team, take: Take) -> None:
        """Hand the job's results to `take`, in the blocks' order."""


@dataclass(frozen=True, eq=False)
class Local:
    """Blocks run on this process's threads, which fetch the rows that are not in its memory."""

    arrays: Sequence[Array]

    def run(self, job: Job, blocks: Sequence[Integers], team: Team, take: Take) -> None:
        team.run(partial(job.run, self.fetch), blocks, take)

    def fetch(self, start: int, stop: int) -> list[Array]:
        """Some rows of each array."""
        return [in_memory(array[start:stop]) for array in self.arrays]


def add_to(total: list[Array], part: Array) -> None:
    """Keep a running sum as the list's one entry."""
    if total:
        total[0] = np.add(total[0], part, out=total[0] if total[0].flags.writeable else None)
    else:
        total.append(part)
