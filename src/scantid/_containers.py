"""Other libraries' containers as NumPy arrays, with every mask, null and label accounted for."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

PLAIN = {bool, int, float, complex, str, list, tuple, np.ndarray}


def is_instance(value: object, module: str, *names: str) -> bool:
    """`isinstance` that does not import `module`."""
    found = sys.modules.get(module)
    return found is not None and isinstance(value, tuple(getattr(found, name) for name in names))


def named_columns(value: Any) -> list[tuple[Any, Any]]:
    """The label and the values of each column of a table; none of anything else."""
    if is_instance(value, "pandas", "DataFrame"):
        return list(value.items())
    if is_instance(value, "polars", "DataFrame"):
        return list(value.to_dict().items())
    if is_instance(value, "pyarrow", "Table", "RecordBatch"):
        index = (value.schema.pandas_metadata or {}).get("index_columns", [])
        columns = zip(value.column_names, value.columns, strict=True)
        return [(name, column) for name, column in columns if name not in index]
    return []


def in_memory(value: Any) -> NDArray[Any]:
    """A plain array, with NaN for what is masked or missing. It is copied only if it must be."""
    if type(value) is not np.ndarray:
        value = np.asanyarray(_unwrapped(value))
        if is_instance(value, "numpy.ma", "MaskedArray") and np.ma.is_masked(value):
            value = value.astype(np.result_type(value.dtype, np.float32)).filled(np.nan)
    array = np.asarray(value)
    if array.dtype.kind != "O":
        return array
    if "pandas" in sys.modules:
        array = np.where(sys.modules["pandas"].isna(array), np.nan, array)
    numbers = array.astype(np.complex128)
    return numbers if (np.abs(numbers.imag) > 0).any() else numbers.real.copy()


def _unwrapped(value: Any) -> Any:
    """What NumPy can take without loss."""
    if is_instance(value, "dask.array", "Array"):
        return value.compute()
    if columns := named_columns(value):
        arrays = [in_memory(column) for _, column in columns]
        return arrays[0][:, None] if len(arrays) == 1 else np.column_stack(arrays)
    if is_instance(value, "pandas", "Series", "Index") and not isinstance(value.dtype, np.dtype):
        return value.array
    if is_instance(getattr(value, "type", None), "pyarrow", "DictionaryType"):
        return value.cast(value.type.value_type)
    if isinstance(value, list | tuple):
        kinds = set(map(type, value)) - PLAIN
        if any(hasattr(kind, "__len__") for kind in kinds):
            return [in_memory(row) for row in value]
    return value


def index_of(value: Any) -> Any:
    """The row labels of a pandas object, or None."""
    return value.index if is_instance(value, "pandas", "Series", "DataFrame") else None


def check_aligned(**indexes: Any) -> None:
    """Refuse pandas objects whose rows, paired by place, have different labels."""
    labelled = [(name, index) for name, index in indexes.items() if index is not None]
    for name, index in labelled[1:]:
        first, its_index = labelled[0]
        if len(index) == len(its_index) and not index.equals(its_index):
            raise ValueError(
                f"The index of {name} differs from that of {first}, so their rows may not belong "
                "together. Align them, or pass .to_numpy() to pair the rows by place."
            )
