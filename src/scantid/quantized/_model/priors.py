"""Priors on the taps, as a user states them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from scantid._arrays import as_scale
from scantid._terms.design import Design


@dataclass(frozen=True)
class Ridge:
    """Independent normal taps with mean zero.

    Parameters
    ----------
    scale : float or None
        Their root mean square, in the units of `Fit.theta`. None chooses it from the record, for
        each input of `lags` and for a matrix as a whole, by the Laplace approximation of the
        evidence. For `rational`, the prior is on the energy of the impulse response.
    """

    scale: float | None = None

    def __post_init__(self) -> None:
        if self.scale is not None:
            object.__setattr__(self, "scale", as_scale(self.scale, "the ridge's scale"))


@dataclass(frozen=True)
class SmoothDecay:
    """Taps that vary smoothly and die away: the first-order stable spline.

    The covariance of taps i and j of one input is ``c * decay**max(i, j)``, plus a floor of at most
    ``c / 10_000`` that keeps late taps from being certain. Each input's c and decay maximise the
    Laplace approximation of the evidence. The columns of a plain matrix count as one input's taps.

    References
    ----------
    G. Pillonetto and G. De Nicolao, "A new kernel-based approach for linear system identification",
    Automatica 46(1), 2010.
    """


@dataclass(frozen=True)
class Sparse:
    """Most taps are exactly zero, and the record says which.

    Of p taps, one joins while its score statistic exceeds ``2 log(p) + 2``, and leaves when it no
    longer earns that. A tap that is left out reports the standard error that it would have if it
    were added.

    References
    ----------
    D. P. Foster and E. I. George, "The risk inflation criterion for multiple regression", Annals of
    Statistics 22(4), 1994.
    """


Prior: TypeAlias = Ridge | SmoothDecay | Sparse


def priors_of(prior: Any, design: Design) -> dict[str, Prior]:
    """The prior of each term that has one. A single one goes to every term that can take it."""
    kinds = {name: each.kind for name, each in design.structure.items()}
    if not isinstance(prior, Mapping):
        suited = ("lags", "matrix", "rational") if isinstance(prior, Ridge) else ("lags", "matrix")
        names = [name for name, kind in kinds.items() if kind in suited]
        prior = dict.fromkeys(names or [design.parts[0].name], prior)
    for name, each in prior.items():
        if name not in kinds:
            raise ValueError(
                f"prior names the term {name!r}, but the terms are {', '.join(map(repr, kinds))}."
            )
        if not isinstance(each, Prior | None):
            raise TypeError(f"prior must be Ridge(), SmoothDecay() or Sparse(), not {each!r}.")
        if kinds[name] in ("rational", "trend") and not isinstance(each, Ridge | None):
            raise ValueError(f"{each} is for taps. The {kinds[name]} term {name!r} takes Ridge.")
    return {name: each for name, each in prior.items() if each is not None}
