"""From each older format of saved fits to the next."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from scantid._checks import Check
from scantid._io.tree import as_tree


def _add_checks(tree: dict[str, Any]) -> None:
    """Format 1 holds a verdict without its reasons."""
    if "trusted" in tree:
        message = f"The result was {'' if tree['trusted'] else 'not '}trusted when it was saved."
        check = Check("saved", tree["trusted"], message)
        tree["checks"] = as_tree({check.name: check}, tagged=True)


MIGRATIONS: dict[int, Callable[[dict[str, Any]], None]] = {1: _add_checks}
