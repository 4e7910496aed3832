"""The layers of docs/architecture.md, read from the source's imports, lazy ones included."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1] / "src"
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text("utf-8")
    )
    for path in ROOT.rglob("*.py*")
    if path.suffix in (".py", ".pyi")
}
LAYERS = [
    ["cli", "sklearn", "_load"],
    ["quantized", "blind"],
    ["cumulants"],
    ["_terms", "_io"],
    ["_engine", "_linalg"],
    ["_kernels", "kernels"],
    ["_checks", "_figures", "_stack"],
    ["_arrays"],
    ["_errors", "_containers"],
]


def imports(module):
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("scantid"):
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield whole if whole in TREES else node.module


def test_there_is_no_circle():
    # The package's root only gathers names, and a package's own modules may use those.
    graph = {module: set(imports(module)) - {"scantid", "scantid._io"} for module in TREES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(TREES)


def test_imports_run_down_the_layers():
    depth = {f"scantid.{name}": k for k, names in enumerate(LAYERS) for name in names}
    for module in set(TREES) - {"scantid"}:
        for other in set(imports(module)) - {"scantid"}:
            ours, theirs = (".".join(name.split(".")[:2]) for name in (module, other))
            assert ours == theirs or depth[ours] < depth[theirs], (module, other)


def test_only_the_passes_of_quantized_know_of_kernels():
    users = [m for m in TREES if any("._kernels" in other for other in imports(m))]
    inside = [module for module in users if module.startswith("scantid.quantized")]
    assert inside and all("._passes." in module for module in inside)


def test_no_two_classes_share_a_name():
    nodes = [node for tree in TREES.values() for node in ast.walk(tree)]
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
