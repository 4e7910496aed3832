"""The lag matrix that is never built: row k is ``u[k - delay], ..., u[k - delay - taps + 1]``."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from scantid._arrays import Array, as_count, as_flag, check_choice
from scantid._containers import index_of
from scantid._terms.matrix import as_signals
from scantid._terms.output import output_of
from scantid._terms.term import Term

MOST_DELAY = 1 << 60


class Lags(Term):
    """A matrix of delayed copies of one or more signals. `lags` makes one.

    ``np.asarray`` builds the matrix, and ``@`` multiplies it by a vector without building it.
    Both take samples outside the record as zero.
    """

    kind = "lags"

    def __repr__(self) -> str:
        return (
            f"Lags(samples={len(self)}, inputs={self.inputs}, taps={self.taps}, "
            f"delay={self.delay}, initial={self.initial!r}, feedback={self.feedback})"
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("A lag matrix cannot become an array without being built.")
        return np.asarray(self.take(np.arange(len(self))), dtype)

    def __matmul__(self, theta: ArrayLike) -> Array:
        return output_of(self, theta)


def lags(
    u: ArrayLike,
    taps: int,
    *,
    delay: int = 0,
    initial: Literal["unknown", "zero"] = "unknown",
    feedback: bool = False,
) -> Lags:
    """Stand for the matrix whose row k is ``u[k - delay], ..., u[k - delay - taps + 1]``.

    The matrix has as many rows as `u`, and is never built.

    Parameters
    ----------
    u : array_like, shape (N,) or (N, inputs)
        The input signals, real or complex. A fit leaves out the rows that touch a NaN.
    taps : int
        Columns per input. They run through the first input's taps, then the next input's.
    delay : int
        The lag of the first tap. It is negative if the readings were logged ahead of the input; a
        fit then leaves out the rows that reach past the end.
    initial : {"unknown", "zero"}
        What came before the record. A fit leaves out the rows that reach into an unknown past.
    feedback : bool
        Whether the input responds to earlier readings, as in a thermostat's loop. A fit is then
        trusted only if its residuals are white.

    Returns
    -------
    Lags

    See Also
    --------
    scantid.quantized.fit : The taps of these columns, from readings.
    rational : A response with poles, which may be far longer.

    Examples
    --------
    >>> import numpy as np, scantid
    >>> np.asarray(scantid.lags([1, 2, 3], 2))
    array([[1., 0.],
           [2., 1.],
           [3., 2.]])
    """
    check_choice(initial, "initial", ("unknown", "zero"))
    signals, names = as_signals(u, "u")
    if len(signals) == 1 and signals[0].ndim == 2 and len(signals[0]) == 1:
        signals = (signals[0][0],)
    shape = as_count(taps, "taps"), as_count(delay, "delay", -MOST_DELAY, MOST_DELAY)
    return Lags(signals, *shape, initial, names, as_flag(feedback, "feedback"), index_of(u))
