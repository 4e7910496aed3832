"""Cumulants over a region of lags."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scantid._arrays import Array, Floats, Integers
from scantid._figures import Figure
from scantid.cumulants._lag_region import LagRegion
from scantid.cumulants._plot import slices


@dataclass(frozen=True, eq=False, repr=False)
class Cumulants:
    """Cumulants of one order.

    ``c[t1, t2, t3]`` is the value at any integer lags, negative too, whose span with 0 is at most
    `max_lag`. Order 3 takes two lags, and order 2 one.

    Attributes
    ----------
    order, max_lag : int
    lags : ndarray, shape (points, order - 1)
        The non-redundant region, in ascending order. For a real signal it is
        ``max_lag >= t1 >= t2 >= t3 >= 0``.
    values, stderr : ndarray, shape (points,)
        The standard errors come from the spread of consecutive batches.
    n_samples : int
        The samples used; 0 for a filter's exact cumulants.
    """

    order: int
    max_lag: int
    lags: Integers
    values: Array
    stderr: Floats
    n_samples: int

    __iter__ = None  # indexing is by lags, not by position

    def __repr__(self) -> str:
        return f"Cumulants(order={self.order}, max_lag={self.max_lag}, points={len(self.values)})"

    def __getitem__(self, lags: int | tuple[int, ...]) -> Any:
        lags = lags if isinstance(lags, tuple) else (lags,)
        if len(lags) != self.order - 1:
            raise IndexError(f"Order {self.order} takes {self.order - 1} lags, not {len(lags)}.")
        if not all(isinstance(lag, int | np.integer) for lag in lags):
            raise IndexError(f"Lags must be whole numbers, not {lags}.")
        row, conjugate = self._region.find([int(lag) for lag in lags])
        value = self.values[row].item()
        return value.conjugate() if conjugate else value

    @property
    def _region(self) -> LagRegion:
        return LagRegion(self.order, self.max_lag, self.values.dtype.kind == "c")

    def plot(self) -> Figure:
        """Draw slices through the origin, with error bands. It needs matplotlib.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return slices(self._region, self.values, self.stderr)

    def summary(self) -> str:
        """A table with a line for each point.

        Returns
        -------
        str
        """
        width = 28 if self.values.dtype.kind == "c" else 14
        heads = "".join(f"{f't{k}':>6}" for k in range(1, self.order))
        rows = zip(self.lags.tolist(), self.values.tolist(), self.stderr.tolist(), strict=True)
        lines = [
            "".join(f"{lag:6d}" for lag in lags) + f"{value:{width}.6g}{error:12.3g}"
            for lags, value, error in rows
        ]
        return "\n".join([f"{heads}{f'c{self.order}':>{width}}{'stderr':>12}", *lines])
