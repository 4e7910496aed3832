"""FIR taps from a coarse sensor whose readings are sometimes wrong (Guo et al. 2024)."""

from scantid.quantized._constraints import Ball, Box
from scantid.quantized._existence import is_effective
from scantid.quantized._fitting import fit
from scantid.quantized._flips import Asymmetric, FlipCurve, NearThreshold
from scantid.quantized._forward import simulate
from scantid.quantized._likelihood import Likelihood
from scantid.quantized._priors import Ridge, SmoothDecay
from scantid.quantized._result import Fit, Iterate
from scantid.quantized._selection import select_taps
from scantid.quantized._sensors import Comparator, Quantizer

__all__ = [
    "Asymmetric",
    "Ball",
    "Box",
    "Comparator",
    "Fit",
    "FlipCurve",
    "Iterate",
    "Likelihood",
    "NearThreshold",
    "Quantizer",
    "Ridge",
    "SmoothDecay",
    "fit",
    "is_effective",
    "select_taps",
    "simulate",
]
