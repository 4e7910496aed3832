"""A plant with poles and zeros: the output is B(q) / A(q) times the delayed input."""

import dataclasses
from typing import Any, Literal

from numpy.typing import ArrayLike

from scantid._arrays import Array, as_count
from scantid._terms.lags import Lags, lags
from scantid._terms.lattice import MOST_POLES, MOST_ZEROS
from scantid._terms.output import output_of
from scantid._terms.term import Term


class Rational(Term):
    """The response of a plant with poles and zeros to one or more signals. `rational` makes one.

    ``@`` gives its output from rest, for a vector of numerator and denominator.
    """

    kind = "rational"

    def __repr__(self) -> str:
        return (
            f"Rational(samples={len(self)}, inputs={self.inputs}, poles={self.poles}, "
            f"zeros={self.taps - 1}, delay={self.delay}, initial={self.initial!r}, "
            f"feedback={self.feedback})"
        )

    def __matmul__(self, theta: ArrayLike) -> Array:
        return output_of(self, theta)


def rational(
    u: ArrayLike,
    poles: int,
    zeros: int | None = None,
    *,
    delay: int = 0,
    initial: Literal["unknown", "zero"] = "unknown",
    feedback: bool = False,
) -> Term:
    """Stand for the output y of a stable plant, whose response may be far longer than its order.

    With n poles and m zeros, and before any noise is added::

        y[k] + a1 y[k-1] + ... + an y[k-n] = b0 u[k-delay] + ... + bm u[k-delay-m]

    Its entries of ``theta`` are ``b0, ..., bm, a1, ..., an``.

    Parameters
    ----------
    u : array_like, shape (N,) or (N, inputs)
        Real input signals. Each gets a numerator and a denominator of its own. After a NaN the
        plant's state is unknown again, so several experiments join with a NaN between them.
    poles : int
        From 1 to 32.
    zeros : int, optional
        From 0 to 63; by default one fewer than the poles.
    delay : int
        The dead time, in samples.
    initial : {"unknown", "zero"}
        Whether a fit estimates the plant's state at the start, or takes it as at rest with no
        input.
    feedback : bool
        As for `lags`.

    Returns
    -------
    Rational

    See Also
    --------
    scantid.quantized.select_model : Choose the delay and the order from the record.
    lags : A response of finite length.

    References
    ----------
    L. Ljung, "System Identification: Theory for the User", 2nd edition, 1999: the output-error
    model.

    Examples
    --------
    >>> import scantid
    >>> scantid.rational([1, 0, 0, 0], poles=1, delay=1) @ [2, -0.5]
    array([0. , 2. , 1. , 0.5])
    """
    poles = as_count(poles, "poles", 1, MOST_POLES, "For a longer response of any shape, use lags.")
    zeros = poles - 1 if zeros is None else as_count(zeros, "zeros", 0, MOST_ZEROS)
    numerator = lags(u, zeros + 1, delay=delay, initial=initial, feedback=feedback)
    if numerator.is_complex:
        raise TypeError("rational takes a real input. For a complex one, use lags.")
    return with_poles(numerator, poles)


def with_poles(term: Term, poles: int, **changes: int) -> Term:
    """The term on the same signals with so many poles, or none, and perhaps other taps or delay."""
    fields: dict[str, Any] = {
        each.name: getattr(term, each.name) for each in dataclasses.fields(term)
    }
    fields.update(changes, poles=poles)
    return (Rational if poles else Lags)(**fields)
