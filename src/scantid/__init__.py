"""System identification from scant observations.

`scantid.quantized` finds a linear system from a coarse, faulty sensor. `scantid.blind` finds a
channel and its symbols from its output alone. `scantid.cumulants` estimates higher-order
statistics.
"""

from scantid._checks import Check
from scantid._errors import FitWarning, NoFiniteEstimateError, NotIdentifiableError
from scantid._load import load
from scantid._terms.lags import Lags, lags
from scantid._terms.rational import Rational, rational
from scantid._terms.trend import Trend, trend

__all__ = [
    "Check",
    "FitWarning",
    "Lags",
    "NoFiniteEstimateError",
    "NotIdentifiableError",
    "Rational",
    "Trend",
    "lags",
    "load",
    "rational",
    "trend",
]
__version__ = "0.1.0.dev0"
