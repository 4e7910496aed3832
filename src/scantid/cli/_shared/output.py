"""A result, stored, drawn and printed."""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from scantid._io.atomic import replacing

DOUBTFUL = 3  # the exit status of a result that is not converged or not trusted


def emit(result: Any, options: argparse.Namespace, *, sound: bool = True, **more: float) -> int:
    """Store, draw and print a result and any `more` figures, and return the exit status."""
    if getattr(options, "save", None):
        result.save(options.save)
    if options.plot:
        import matplotlib

        matplotlib.use("agg")
        with replacing(options.plot) as stream, warnings.catch_warnings(action="ignore"):
            result.plot().savefig(stream, format=Path(options.plot).suffix[1:].lower(), dpi=200)
    if options.json:
        print(json.dumps(_plain(result) | more, allow_nan=False))
    else:
        print(
            result.summary(),
            *(f"{name.replace('_', ' '):<21}{more[name]:.3g}" for name in more),
            sep="\n",
        )
    return 0 if sound else DOUBTFUL


def _plain(value: Any) -> Any:
    """Strict JSON: what is not finite is null, and a complex number is [real, imaginary]."""
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        return {name: _plain(getattr(value, name)) for name in names}
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "c":
            value = np.stack([value.real, value.imag], axis=-1)
        finite = np.isfinite(value)
        return (value if finite.all() else np.where(finite, value, np.array(None))).tolist()
    if isinstance(value, dict):
        return {name: _plain(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
