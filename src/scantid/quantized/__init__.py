"""A linear system from a coarse sensor whose readings are sometimes wrong (Guo et al. 2024)."""

from scantid._terms.structure import Structure
from scantid.quantized._effective import is_effective
from scantid.quantized._fit import fit
from scantid.quantized._fit_many import fit_many
from scantid.quantized._fits import Fits
from scantid.quantized._likelihood import Likelihood
from scantid.quantized._model.constraints import Ball, Box
from scantid.quantized._model.flips import Asymmetric, FlipCurve, NearThreshold, Symmetric
from scantid.quantized._model.priors import Ridge, SmoothDecay, Sparse
from scantid.quantized._model.sensors import Comparator, Quantizer
from scantid.quantized._response import Response
from scantid.quantized._result import Candidate, Fit, Iterate
from scantid.quantized._selection.model import select_model
from scantid.quantized._selection.taps import select_taps
from scantid.quantized._simulate import simulate
from scantid.quantized._tracker import Tracker

__all__ = [
    "Asymmetric",
    "Ball",
    "Box",
    "Candidate",
    "Comparator",
    "Fit",
    "Fits",
    "FlipCurve",
    "Iterate",
    "Likelihood",
    "NearThreshold",
    "Quantizer",
    "Response",
    "Ridge",
    "SmoothDecay",
    "Sparse",
    "Structure",
    "Symmetric",
    "Tracker",
    "fit",
    "fit_many",
    "is_effective",
    "select_model",
    "select_taps",
    "simulate",
]
