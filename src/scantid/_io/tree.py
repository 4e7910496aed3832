"""Results as trees of JSON's own values, and back."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from scantid._arrays import frozen
from scantid._containers import in_memory, is_instance
from scantid._errors import NoFiniteEstimateError, NotIdentifiableError

ERRORS = {each.__name__: each for each in (NoFiniteEstimateError, NotIdentifiableError, TypeError)}


def as_tree(value: Any, *, tagged: bool) -> Any:
    """A `tagged` tree names each type, so that `from_tree` restores it to the last bit.

    In a plain one, what is not finite is null, and a complex number is [real, imaginary].
    """

    def node(kind: str, /, **fields: Any) -> dict[str, Any]:
        fields = {name: as_tree(each, tagged=tagged) for name, each in fields.items()}
        return {"type": kind, **fields} if tagged else fields

    if dataclasses.is_dataclass(value):
        if tagged and not type(value).__module__.startswith("scantid."):
            raise TypeError(f"A {type(value).__name__} cannot be saved: load knows no such class.")
        names = [field.name for field in dataclasses.fields(value)]
        return node(type(value).__name__, **{name: getattr(value, name) for name in names})
    if isinstance(value, np.ndarray) or is_instance(value, "dask.array", "Array"):
        array, kind = in_memory(value), "complex" if value.dtype.kind == "c" else "real"
        array = np.stack([array.real, array.imag], axis=-1) if kind == "complex" else array
        numbers = (array.astype(float).ravel() if tagged else array).tolist()
        numbers = numbers if np.isfinite(array).all() else as_tree(numbers, tagged=tagged)
        return node(kind, shape=value.shape) | {"values": numbers} if tagged else numbers
    if isinstance(value, Exception) and tagged:
        return node("error", of=type(value).__name__, args=value.args)
    if isinstance(value, Exception):
        return {"error": str(value)}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [as_tree(each, tagged=tagged) for each in value]
    if isinstance(value, dict):
        return node("dict", items=list(value.items())) if tagged else node("dict", **value)
    if isinstance(value, float) and not math.isfinite(value):
        return node("float", value=str(value)) if tagged else None
    if hasattr(value, "dist"):
        if type(_distribution(value.dist.name)) is not type(value.dist):
            raise TypeError("Only a source with one of SciPy's named distributions can be saved.")
        return node("scipy.stats", name=value.dist.name, args=value.args, kwds=value.kwds)
    return value.item() if isinstance(value, np.generic) else value


def from_tree(tree: Any, classes: Mapping[str, Any]) -> Any:
    """The value of a tagged tree, which may name only the dataclasses among `classes`."""
    if isinstance(tree, list):
        return tuple(from_tree(each, classes) for each in tree)
    if not isinstance(tree, dict):
        return tree
    fields = {name: from_tree(each, classes) for name, each in tree.items()}
    kind = fields.pop("type")
    if kind in ("real", "complex"):
        flat = np.array(fields["values"], float)
        return frozen((flat.view(complex) if kind == "complex" else flat).reshape(fields["shape"]))
    if kind == "dict":
        return dict(fields["items"])
    if kind == "error":
        return ERRORS.get(fields["of"], ValueError)(*fields["args"])
    if kind == "float":
        return float(fields["value"])
    if kind == "scipy.stats":
        return _distribution(fields["name"])(*fields["args"], **fields["kwds"])
    if set(fields) != {field.name for field in dataclasses.fields(classes[kind])}:
        raise ValueError(f"its {kind} has the wrong fields")
    # The values were checked when they were made, and checking again could round them.
    restored = object.__new__(classes[kind])
    for name, each in fields.items():
        object.__setattr__(restored, name, each)
    return restored


def _distribution(name: str) -> Any:
    from scipy import stats

    found = getattr(stats, name, None)
    return found if isinstance(found, stats.rv_continuous | stats.rv_discrete) else None
