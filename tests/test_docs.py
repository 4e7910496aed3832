import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import scantid

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text("utf-8")],
    ids=lambda page: page.name,
)
def test_every_python_block_of_a_page_runs_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == text.count("```python")
    for block in blocks:
        padding = "\n" * text.count("\n", 0, block.start(1))  # tracebacks give the page's line
        exec(compile(padding + block[1], str(page), "exec"), namespace)


def test_docstring_examples_print_what_they_show(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [module.name for module in pkgutil.walk_packages(scantid.__path__, "scantid.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    results = [doctest.testmod(module, verbose=False) for module in [scantid, *modules]]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0
