"""Saved fits: versioned JSON with a checksum, exact to the last bit."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from scantid._checks import Check
from scantid._io.atomic import replacing
from scantid._io.tree import as_tree, from_tree

VERSION = 2
DAMAGE = ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError


def store(path: str | os.PathLike[str], result: object) -> None:
    """Write a result in today's format."""
    tree = as_tree(result, tagged=True)
    document = {"format": "scantid", "version": VERSION, "sha256": digest(tree), "result": tree}
    with replacing(path) as stream:
        stream.write(json.dumps(document, allow_nan=False).encode() + b"\n")


def restore(path: str | os.PathLike[str], classes: Mapping[str, Any]) -> Any:
    """The result in a file of any released format."""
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
        if digest(tree) != document["sha256"] or not hasattr(classes[tree["type"]], "save"):
            raise ValueError("its contents are not those that were saved")
        for older in range(document["version"], VERSION):
            MIGRATIONS[older](tree)
        return from_tree(tree, {**classes, "Check": Check})
    except DAMAGE as error:
        raise ValueError(f"{path} is damaged: {error}.") from None


def digest(tree: Any) -> str:
    """The checksum of a result."""
    return hashlib.sha256(json.dumps(tree, sort_keys=True).encode()).hexdigest()


def _add_checks(tree: dict[str, Any]) -> None:
    """Format 1 holds a verdict without its reasons, or for a `Fit` none, and a plainer sensor."""
    if tree["type"] == "Fit":
        empty = {"checks": {}, "correlation": np.empty((0, 0)), "course": np.empty((0, 3))}
        empty |= {"candidates": (), "cov_roots": {}}
        lagged, taps = tree["delay"] is not None, tree["theta"]["shape"][0] // len(tree["inputs"])
        form = {
            "type": "Structure",
            "kind": "lags" if lagged else "matrix",
            "inputs": tree["inputs"],
        }
        form |= {"taps": taps, "poles": 0, "delay": tree["delay"] or 0, "initial": "unknown"}
        form |= {"feedback": False, "rows": 0}
        tree["structure"] = {"type": "dict", "items": [["u" if lagged else "x", form]]}
        tree |= {name: as_tree(each, tagged=True) for name, each in empty.items()}
        tree["trusted"], tree["sensor"]["offset"] = None, 0.0
        if tree["sensor"]["type"] == "Comparator":
            tree["sensor"]["hysteresis"] = 0.0
    elif "trusted" in tree:
        message = f"The result was {'' if tree['trusted'] else 'not '}trusted when it was saved."
        check = Check("saved", tree["trusted"], message)
        tree["checks"] = as_tree({check.name: check}, tagged=True)


# From each older format to the next.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], None]] = {1: _add_checks}
