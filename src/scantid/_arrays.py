"""Users' arguments, checked and turned into arrays and numbers. Long arrays are not copied."""

import math
import numbers
from collections.abc import Collection
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from scantid._containers import in_memory, is_instance
from scantid._errors import option

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Rng: TypeAlias = "np.random.Generator"  # as text, since numpy.random is slow to import
Seed: TypeAlias = "int | Rng | None"
Frozen = TypeVar("Frozen")


def as_array(value: Any, name: str, *, complex_ok: bool = False) -> Array:
    """An array of numbers, or a Dask array of them. Masked and missing entries become NaN."""
    try:
        lazy = is_instance(value, "dask.array", "Array")
        array: Any = value if lazy and value.dtype.kind != "O" else in_memory(value)
        if lazy and np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of numbers: {error}.") from None
    if array.dtype.kind not in ("biufc" if complex_ok else "biuf"):
        wanted = "numbers" if complex_ok else "real numbers"
        raise TypeError(f"{name} must hold {wanted}, not {array.dtype.name}.")
    return cast(Array, array)


def as_vector(value: Any, name: str, *, complex_ok: bool = False) -> Array:
    """A one-dimensional array, from shape (N,), (N, 1) or (1, N)."""
    array = as_array(value, name, complex_ok=complex_ok)
    if array.ndim == 2 and 1 in array.shape:
        return array[:, 0] if array.shape[1] == 1 else array[0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be a vector, but its shape is {array.shape}.")
    return array


def as_finite_vector(
    value: Any, name: str, length: int | None = None, *, complex_ok: bool = False
) -> Floats:
    """A private copy of a short vector of finite numbers."""
    vector = in_memory(as_vector(value if np.ndim(value) else [value], name, complex_ok=complex_ok))
    vector = vector.astype(complex if complex_ok else float)
    if length is not None and len(vector) != length:
        raise ValueError(f"{name} needs {length} entries, but has {len(vector)}.")
    if not np.isfinite(vector).all():
        first = np.argmin(np.isfinite(vector))
        raise ValueError(f"{name} must be finite, but entry {first} is {vector[first]}.")
    return vector


def as_count(value: Any, name: str, least: int = 1, most: int = 1 << 63, remedy: str = "") -> int:
    """A whole number from `least` to `most`. The `remedy` is for one that is too large."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{option(name)} must be a whole number, not {value!r}.")
    if value < least:
        raise ValueError(f"{option(name)} must be at least {least}, not {value}.")
    if value > most:
        raise ValueError(f"{option(name)} is {value:,}; the limit is {most:,}. {remedy}".strip())
    return int(value)


def as_number(value: Any, name: str, *, positive: bool = False) -> float:
    """A finite real number."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, float | numbers.Real):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}.")
    if not math.isfinite(value) or (positive and float(value) <= 0):
        wanted = "positive and finite" if positive else "finite"
        raise ValueError(f"{option(name)} must be {wanted}, not {value}.")
    return float(value)


def as_scale(value: Any, name: str) -> float:
    """A positive number whose square and inverse square are far from overflow."""
    if not 1e-100 < (scale := as_number(value, name, positive=True)) < 1e100:
        raise ValueError(f"{option(name)} must lie between 1e-100 and 1e100, not {value}. Rescale.")
    return scale


def as_flag(value: Any, name: str) -> bool:
    """True or False."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_choice(value: object, name: str, choices: Collection[str]) -> None:
    """Refuse anything but one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")


def set_fields(instance: object, **values: object) -> None:
    """Fill in a frozen dataclass."""
    vars(instance).update(values)


def with_fields(instance: Frozen, **values: object) -> Frozen:
    """A copy of a frozen dataclass with other values, which are not checked again."""
    other = object.__new__(type(instance))
    vars(other).update(vars(instance), **values)
    return other


def frozen(array: Array) -> Array:
    """Make an array of our own read-only."""
    array.flags.writeable = False
    return array
