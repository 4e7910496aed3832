"""Signals from NumPy, MATLAB and WAV files."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from scantid._arrays import Array
from scantid._io.columns import Wanted, find_all
from scantid._io.times import is_time

RATE = "__samples a second"  # no variable of a file has this name


def _npz(path: str) -> dict[str, Any]:
    with np.load(path, allow_pickle=False) as archive:
        variables = {}
        for name in archive.files:
            with suppress(ValueError):  # objects, which only pickle could read
                variables[name] = archive[name]
        return variables


def _mat(path: str) -> dict[str, Any]:
    from scipy.io.matlab import loadmat, matfile_version

    if matfile_version(path)[0] == 2:
        raise ValueError("it is in MATLAB's 7.3 format. Save it with -v7.")
    return dict(loadmat(path))


def _wav(path: str) -> dict[str, Any]:
    from scipy.io import wavfile

    rate, samples = wavfile.read(path)
    samples = samples.astype(np.int16) - 128 if samples.dtype == np.uint8 else samples
    return {"": samples, RATE: float(rate) or None}


LOADERS: dict[str, Callable[[str], dict[str, Any]]] = {
    ".npy": lambda path: {"": np.lib.format.open_memmap(path, mode="r")},
    ".npz": _npz,
    ".mat": _mat,
    ".wav": _wav,
}


def load(path: str, suffix: str) -> dict[str, Any]:
    """A file's variables, by name."""
    open(path, "rb").close()  # a missing file is not a damaged one
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.filterwarnings("error", "Reached EOF prematurely")
            return LOADERS[suffix](path)
    except Exception as error:  # each library has errors of its own for a damaged file
        raise ValueError(f"This is not a readable {suffix} file of numbers: {error}") from None


def choose(
    variables: Mapping[str, Any], wanted: Wanted
) -> tuple[list[Array], list[tuple[str, Array]]]:
    """The wanted signals, and the name and values of any time beside them."""
    columns: dict[str, Array] = {}
    for name, array in variables.items():
        if not isinstance(array, np.ndarray) or array.size < 2:
            continue
        if array.dtype.names:
            columns |= {field: array[field] for field in array.dtype.names}
        elif array.dtype.kind in "biufcmM" and array.squeeze().ndim == 1:
            columns[name or "1"] = array.squeeze()
        elif array.dtype.kind in "biufc" and array.ndim == 2:
            signals = array.T if len(array) >= array.shape[1] else array
            columns |= {f"{name}:{i + 1}".lstrip(":"): each for i, each in enumerate(signals)}
    columns = {name: each for name, each in columns.items() if each.ndim == 1}
    if not columns:
        found = [name or "the array" for name in variables if not name.startswith("__")]
        raise ValueError(f"None of {found} is a plain vector or matrix of numbers.")
    names, arrays = list(columns), list(columns.values())
    places = find_all(wanted, [names], range(len(names)))
    for place in places:
        if len(arrays[place]) != len(arrays[places[0]]):
            raise ValueError(
                f"{names[place]} has {len(arrays[place])} samples, but {names[places[0]]} has "
                f"{len(arrays[places[0]])}."
            )
    beside = [i for i, array in enumerate(arrays) if len(array) == len(arrays[places[0]])]
    times = [(names[i], arrays[i]) for i in beside if i not in places and is_time(names[i])]
    return [arrays[place] for place in places], times[:1]
