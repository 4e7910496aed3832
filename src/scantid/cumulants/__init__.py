"""Cumulants of orders 2 to 4 over the whole non-redundant region of lags."""

from scantid.cumulants._estimation import estimate, of_fir
from scantid.cumulants._result import Cumulants

__all__ = ["Cumulants", "estimate", "of_fir"]
