"""Time side by side. The first entry of each group is the one that the others are divided by."""

import time
from collections import defaultdict

import pytest

GROUPS = defaultdict(list)


@pytest.fixture
def measure(benchmark):
    """Record the median warm time of call(), times scale, with error(result) beside it."""

    def run(group, name, call, error=None, scale=1):
        for _ in range(2):  # the first call may compile
            began = time.perf_counter()
            call()
            if (taken := time.perf_counter() - began) > 2.5 and scale < 1:
                break
        rounds = 1 if taken > 2.5 and scale < 1 else min(max(3, int(0.6 / taken)), 100)
        time.sleep(0.2)  # lets the last peer's threads stop spinning
        benchmark.group, benchmark.name = group, name
        result = benchmark.pedantic(call, rounds=rounds)
        miss = None if error is None else error(result)
        GROUPS[group].append((name, scale * benchmark.stats.stats.median, miss))
        return miss

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_terminal_summary(terminalreporter):
    from scantid._engine.team import default_workers
    from scantid._kernels import isa

    # This table replaces the plugin's own.
    terminalreporter.config._benchmarksession.display = lambda _: None
    write = terminalreporter.write_line
    write(f"\n{isa.active()}, {default_workers()} workers")
    for group, entries in GROUPS.items():
        write(f"\n{group:<48}{'ms':>10}{'ratio':>9}{'error':>10}")
        for name, seconds, miss in entries:
            error = "" if miss is None else f"{miss:10.1e}"
            write(f"  {name:<46}{1e3 * seconds:10.2f}{seconds / entries[0][1]:9.2f}{error}")
