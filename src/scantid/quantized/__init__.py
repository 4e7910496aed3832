"""FIR taps from a coarse sensor whose readings are sometimes wrong (Guo et al. 2024)."""

from scantid.quantized._effective import is_effective
from scantid.quantized._fit import fit
from scantid.quantized._likelihood import Likelihood
from scantid.quantized._model.constraints import Ball, Box
from scantid.quantized._model.flips import Asymmetric, FlipCurve, NearThreshold, Symmetric
from scantid.quantized._model.priors import Ridge, SmoothDecay
from scantid.quantized._model.sensors import Comparator, Quantizer
from scantid.quantized._result import Fit, Iterate
from scantid.quantized._select import select_taps
from scantid.quantized._simulate import simulate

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
    "Symmetric",
    "fit",
    "is_effective",
    "select_taps",
    "simulate",
]
