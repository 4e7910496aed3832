"""A result, stored, drawn and printed."""

import argparse
import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scantid._io.atomic import replacing
from scantid._io.tree import as_tree

DOUBTFUL = 3  # the exit status of a result that is not converged or not trusted


def emit(
    result: Any,
    options: argparse.Namespace,
    *,
    sound: bool | None = True,
    units: Mapping[str, Any] = {},
    **more: float,
) -> int:
    """Store, draw and print a result and any `more` figures, and return the exit status.

    Its summary and its picture take the `units`.
    """
    if getattr(options, "save", None):
        result.save(options.save)
    if options.plot:
        import matplotlib

        matplotlib.use("agg")
        with replacing(options.plot) as stream, warnings.catch_warnings(action="ignore"):
            result.plot(**units).savefig(
                stream, format=Path(options.plot).suffix[1:].lower(), dpi=200
            )
    if options.json:
        print(json.dumps(as_tree(result, tagged=False) | dict(units) | more, allow_nan=False))
    else:
        lines = [f"{name.replace('_', ' '):<21}{value:.3g}" for name, value in more.items()]
        print(result.summary(**units), *lines, sep="\n")
    return 0 if sound else DOUBTFUL
