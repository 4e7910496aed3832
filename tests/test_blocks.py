import threading

import numpy as np
import pytest
import threadpoolctl
from hypothesis import given
from hypothesis import strategies as st

from scantid._engine.blas import serial_blas
from scantid._engine.blocks import batches, plan, spread
from scantid._engine.scan import first_row
from scantid._engine.team import Team, default_workers


@given(st.integers(0, 1000), st.integers(1, 10**7), st.integers(1, 40), st.floats(0.5, 1e4))
def test_blocks_cover_their_runs_once_and_in_order(start, rows, runs, cost):
    blocks = plan(batches(start, start + rows, -(-rows // runs)), cost, most=100_000)
    starts, stops = np.vstack(blocks).T
    assert max(np.diff(block).sum() for block in blocks) <= 100_000
    assert (starts[0], stops[-1]) == (start, start + rows)
    assert (starts[1:] == stops[:-1]).all()
    assert (starts < stops).all()


@given(st.integers(0, 100), st.integers(1, 200), st.integers(1, 64), st.integers(0, 10**5))
def test_spread_runs_are_disjoint_and_inside_the_range(start, count, length, slack):
    stop = start + count * length + slack
    starts = spread(start, stop, count, length)
    assert len(starts) == count
    assert start <= starts[0] <= starts[-1] <= stop - length
    assert (np.diff(starts) >= length).all()


def test_results_keep_their_order_when_the_first_finishes_last():
    last_ran = threading.Event()

    def task(item):
        if item == 0:
            assert last_ran.wait(30)
        if item == 9:
            last_ran.set()
        return item

    with Team(3) as team:
        assert team.map(task, range(10)) == list(range(10))


def test_one_worker_is_the_calling_thread():
    with Team(1) as team:
        assert set(team.map(lambda _: threading.get_ident(), range(5))) == {threading.get_ident()}


@pytest.mark.parametrize("workers", [1, 4])
def test_an_error_reaches_the_caller_and_leaves_no_thread(workers):
    before = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError), Team(workers) as team:
        team.map(lambda item: 1 / (item - 7), range(50))
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("setting", ["1", "1,4", " 1 "])
def test_omp_num_threads_caps_the_workers(monkeypatch, setting):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert default_workers() == 1


@pytest.mark.parametrize("setting", ["", "0", "many", "100000"])
def test_a_useless_omp_num_threads_is_ignored(monkeypatch, setting):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    unset = default_workers()
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert default_workers() == unset


def test_first_row_finds_the_earliest_entry_however_far_in():
    array = np.zeros((400_000, 2))
    assert first_row(array, lambda piece: piece > 0) is None
    array[300_001, 1], array[399_999, 0] = 7, 8
    assert first_row(array, lambda piece: piece > 0) == (300_001, 7)


def blas_threads():
    return {
        each["num_threads"]
        for each in threadpoolctl.threadpool_info()
        if "blas" in each["user_api"]
    }


def test_blas_gets_its_threads_back_when_the_last_of_overlapping_calls_ends():
    first, second = serial_blas(), serial_blas()
    with serial_blas():  # it loads SciPy's
        pass
    with threadpoolctl.threadpool_limits(2):
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}
