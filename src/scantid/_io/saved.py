"""Saved fits: versioned JSON, exact to the last bit.

A result is a tree of lists, tagged objects and plain values. The file holds its checksum.
"""

from __future__ import annotations

import dataclasses
import importlib
import math
import os
from typing import Any

import numpy as np

from scantid._arrays import frozen, is_instance

VERSION = 1
# The only classes that a file can name.
KINDS = {
    "quantized": "Fit Iterate Comparator Quantizer Asymmetric NearThreshold FlipCurve",
    "blind": "ChannelFit Step BlockChannel NetworkChannel Source ContinuousSource Linear Wiener "
    "Hammerstein Sandwich Network Equalized Equalizer",
}
ROOTS = ("Fit", "ChannelFit", "Equalized")


class Saveable:
    """Gives a result its `save`."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result as JSON, for `scantid.load`. A failure leaves an old file whole.

        Parameters
        ----------
        path : str or path
        """
        import json

        from scantid._io.atomic import replacing

        tree = _encoded(self)
        document = {
            "format": "scantid",
            "version": VERSION,
            "sha256": _digest(tree),
            "result": tree,
        }
        with replacing(path) as stream:
            stream.write(json.dumps(document, allow_nan=False).encode() + b"\n")


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result that its `save` method wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Fit, ChannelFit or Equalized

    Raises
    ------
    ValueError
        The file is damaged, not a saved fit, or from a newer version of scantid.
    """
    import json

    with open(os.fspath(path), "rb") as stream:
        content = stream.read()
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged, or not a saved fit: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != "scantid":
        raise ValueError(f"{path} is not a saved fit. Write one with save, or with --save.")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this scantid reads up to {VERSION}. "
            "Upgrade scantid."
        )
    try:
        tree = document["result"]
        if (
            version != VERSION
            or _digest(tree) != document.get("sha256")
            or tree["type"] not in ROOTS
        ):
            raise ValueError("its contents are not those that were saved")
        return _decoded(tree)
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise ValueError(f"{path} is damaged: {error}.") from None


def _digest(tree: Any) -> str:
    import hashlib
    import json

    return hashlib.sha256(json.dumps(tree, sort_keys=True).encode()).hexdigest()


def _encoded(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        if (name := type(value).__name__) not in " ".join(KINDS.values()).split():
            raise TypeError(f"A {name} cannot be saved, since load does not know that class.")
        fields = {
            each.name: _encoded(getattr(value, each.name)) for each in dataclasses.fields(value)
        }
        return {"type": name, **fields}
    if isinstance(value, np.ndarray) or is_instance(value, "dask.array", "Array"):
        is_complex = value.dtype.kind == "c"
        flat = np.asarray(value, complex if is_complex else float).ravel().view(float)
        numbers = flat.tolist() if np.isfinite(flat).all() else list(map(_encoded, flat.tolist()))
        return {
            "type": "complex" if is_complex else "real",
            "shape": value.shape,
            "values": numbers,
        }
    if isinstance(value, tuple):
        return list(map(_encoded, value))
    if isinstance(value, dict):
        return {"type": "dict", "items": _encoded(tuple(value.items()))}
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": str(value)}
    if hasattr(value, "dist"):
        if type(_distribution(value.dist.name)) is not type(value.dist):
            raise TypeError("Only a source with one of SciPy's named distributions can be saved.")
        return {
            "type": "scipy.stats",
            "name": value.dist.name,
            "args": _encoded(value.args),
            "kwds": _encoded(value.kwds),
        }
    return value.item() if isinstance(value, np.generic) else value


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_decoded, value))
    if not isinstance(value, dict):
        return value
    kind, fields = (
        value["type"],
        {name: _decoded(each) for name, each in value.items() if name != "type"},
    )
    if kind in ("real", "complex"):
        flat = np.array(fields["values"], float)
        return frozen((flat.view(complex) if kind == "complex" else flat).reshape(fields["shape"]))
    if kind == "dict":
        return dict(fields["items"])
    if kind == "float":
        return float(fields["value"])
    if kind == "scipy.stats":
        return _distribution(fields["name"])(*fields["args"], **fields["kwds"])
    (package,) = (package for package, names in KINDS.items() if kind in names.split())
    cls: Any = getattr(importlib.import_module(f"scantid.{package}"), kind)
    if set(fields) != {each.name for each in dataclasses.fields(cls)}:
        raise ValueError(f"its {kind} has the wrong fields")
    # The values were checked when they were made, and checking again could round them.
    restored = object.__new__(cls)
    for name, each in fields.items():
        object.__setattr__(restored, name, each)
    return restored


def _distribution(name: str) -> Any:
    from scipy import stats

    found = getattr(stats, name, None)
    return found if isinstance(found, stats.rv_continuous | stats.rv_discrete) else None
