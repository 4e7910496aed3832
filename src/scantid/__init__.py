"""System identification from scant observations.

`scantid.quantized` finds FIR taps from a coarse, faulty sensor.
"""

from scantid._errors import FitWarning, NoFiniteEstimateError, NotIdentifiableError
from scantid._lags import Lags, lags

__all__ = ["FitWarning", "Lags", "NoFiniteEstimateError", "NotIdentifiableError", "lags"]
__version__ = "0.1.0.dev0"
