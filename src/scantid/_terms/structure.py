"""A term without its signals: what a fit remembers of it."""

from dataclasses import dataclass

from scantid._terms.term import Kind


@dataclass(frozen=True)
class Structure:
    """The form of one term of a fit.

    Attributes
    ----------
    kind : {"lags", "rational", "matrix", "trend"}
    inputs : tuple of str
        The name of each input, or of each column of a matrix. A trend has its own name.
    taps : int
        For each input: the taps, or the coefficients of the numerator. Of a trend: its pieces.
    poles : int
    delay : int
    initial : {"unknown", "zero"}
    feedback : bool
    rows : int
        Those that a trend spans, and otherwise 0.
    """

    kind: Kind
    inputs: tuple[str, ...]
    taps: int
    poles: int = 0
    delay: int = 0
    initial: str = "unknown"
    feedback: bool = False
    rows: int = 0

    def __str__(self) -> str:
        if self.kind == "trend":
            return f"trend({self.taps})"
        inputs = self.inputs[0] if len(self.inputs) == 1 else f"{len(self.inputs)} inputs"
        if self.kind == "matrix":
            return f"a matrix of {len(self.inputs)} columns"
        size = f"poles={self.poles}, zeros={self.taps - 1}" if self.poles else self.taps
        return f"{self.kind}({inputs}, {size}{f', delay={self.delay}' * bool(self.delay)})"

    @property
    def size(self) -> int:
        """Its entries of ``theta``."""
        return len(self.inputs) * (self.taps + self.poles)

    @property
    def has_lags(self) -> bool:
        """Whether it is the response to some signals."""
        return self.kind in ("lags", "rational")

    def names(self) -> list[str]:
        """A name for each entry, such as ``u[k-1]``, or ``u a1`` in a denominator."""
        if self.kind == "matrix":
            return list(self.inputs)
        ends = [f" {piece + 1}" for piece in range(self.taps)]
        if self.has_lags:
            lags = range(self.delay, self.delay + self.taps)
            ends = [f"[k{-lag:+}]" if lag else "[k]" for lag in lags]
            ends += [f" a{power + 1}" for power in range(self.poles)]
        return [label + end for label in self.inputs for end in ends]
