"""What every check of a fit has in common."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from scantid._arrays import with_fields
from scantid._checks import Check
from scantid._stack import in_lane
from scantid.quantized._checks.significance import Finding


class Diagnostic(ABC):
    """A check in the making. A subclass sets its `finding` when it is made.

    For a stack, each array among its attributes has a lane for each record. Its words are for one
    record, so they may use only what `of_lane` takes apart; those of a pass, only numbers and text.
    """

    name: ClassVar[str]
    comes_first: bool = False
    """Whether its failure spoils the other checks."""
    addition: str
    """What the larger model has, as the subject of a sentence."""
    finding: Finding

    def statement(self) -> str:
        """The finding and its size."""
        doubt = "" if self.finding.significant else ", which chance can explain"
        return f"{self.addition} would {moving(self.finding.size)}{doubt}."

    @abstractmethod
    def remedy(self) -> str:
        """What to do about a failure."""

    def of_lane(self, lane: int) -> Self:
        """That of one record of a stack."""
        return with_fields(self, **in_lane(vars(self), lane))

    def shed(self) -> None:
        """Let go of the record. What is left is enough for a check that passed."""
        plain = np.ndarray, np.generic, int, float, str, Finding, type(None)
        self.__dict__ = {name: each for name, each in vars(self).items() if isinstance(each, plain)}

    def rank(self) -> float:
        """Its place among the checks: failures first, and the largest of those."""
        if not self.finding.fails:
            return 1
        return -math.inf if self.comes_first else -min(float(self.finding.size), 1e300)

    def check(self) -> Check:
        """The outcome, in words."""
        if self.finding.fails:
            return Check(self.name, False, f"{self.statement()} {self.remedy()}")
        return Check(self.name, True, self.statement())


def moving(size: float) -> str:
    """What a flaw of this size does."""
    return f"move the output by {f'{size:.1%} of' if size < 1 else 'more than'} its spread"
