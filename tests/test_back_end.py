"""What other tools rely on: imports, pickles, threads, memory maps and Ctrl-C."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from scantid import blind, cumulants, lags
from scantid import quantized as qz
from scantid._engine.team import Team
from scantid._kernels.tiles import Columns
from scantid.sklearn import FlipProbitClassifier

PAM = blind.pam(4)
CALLS = {
    "fit": lambda x, bits, **team: qz.fit(lags(x, 4), bits, qz.Comparator("above"), **team).theta,
    "estimate": lambda x, _, **team: cumulants.estimate(x, 4, 4, **team).values,
    "identify": lambda x, _, **team: (
        blind.identify(x, PAM, blind.Linear(2), **team).channel.weights
    ),
    "equalize": lambda x, _, **team: blind.equalize(x, PAM, taps=9, **team).equalizer.weights,
}


def capture(n):
    rng = np.random.default_rng(0)
    x = np.convolve(rng.choice(PAM.levels, n), [20, 6])[:n] + rng.normal(0, 2, n)
    return x.round(), qz.simulate(x, [0.03], qz.Comparator("above", 0.3, 1.0, 0.1), rng=rng)


def call_by_name(name):
    return CALLS[name](*capture(400_000), workers=2)


@pytest.mark.parametrize("dtype", ["i1", ">i2", "f2"])
@pytest.mark.parametrize("name", CALLS)
def test_a_memory_map_of_any_type_is_not_copied(tmp_path, name, dtype):
    x, bits = (np.tile(each, 60) for each in capture(100_000))
    np.save(tmp_path / "x.npy", x.astype(dtype))
    expected, mapped = CALLS[name](x, bits), np.load(tmp_path / "x.npy", mmap_mode="r")
    tracemalloc.start()
    found = CALLS[name](mapped, bits, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - 2 * x.nbytes * (name == "equalize") < 0.6 * x.nbytes
    assert_allclose(found, expected, rtol=1e-4, atol=1e-7)


def test_rows_past_four_billion_are_reached():
    x = np.broadcast_to(np.int8(1), 2**32 + 100)
    out = np.empty(50)
    Columns([x], 0, [2], [0], np.zeros(1)).multiply(2**32 + 75, np.array([1.0, 2.0]), out)
    assert out.tolist() == [3] * 25 + [2] + [0] * 24


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_calls_from_threads_and_after_a_fork_agree():
    expected = list(map(call_by_name, CALLS))
    with ThreadPoolExecutor(4) as threads:
        threaded = list(threads.map(call_by_name, CALLS))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        forked = pool.map_async(call_by_name, list(CALLS)).get(120)
    for ours, theirs in zip(threaded + forked, expected * 2, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", CALLS)
def test_ctrl_c_stops_a_call_and_leaves_no_thread(name, monkeypatch):
    arrays, threads, run = capture(2_000_000), threading.active_count(), Team.run

    def interrupted(self, task, items, take):
        def first_one_signals(item):
            if len(items) > 3 and not sent:
                sent.append(os.kill(os.getpid(), signal.SIGINT))
            return task(item)

        return run(self, first_one_signals, items, take)

    sent, handler = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(Team, "run", interrupted)
    try:
        with pytest.raises(KeyboardInterrupt):
            CALLS[name](*arrays, workers=3)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert threading.active_count() == threads


@pytest.mark.parametrize("name", CALLS)
def test_progress_draws_a_bar_on_standard_error(name, capsys):
    CALLS[name](*capture(50_000), progress=True)
    out, err = capsys.readouterr()
    assert "scantid" in err and not out


def test_results_pickle():
    x, bits = capture(5000)
    curve = qz.Comparator("above", flips=qz.FlipCurve(lambda x: 0.1 + 0 * x))
    for result in (
        qz.fit(lags(x, 2), bits, curve),
        cumulants.estimate(x, 3, 2),
        blind.identify(x, PAM, blind.Wiener(2)),
        blind.equalize(x, PAM),
    ):
        assert pickle.loads(pickle.dumps(result)).summary() == result.summary()


def test_importing_loads_only_numpy():
    script = "import sys, scantid.quantized, scantid.blind; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"scipy", "pandas", "matplotlib", "dask", "sklearn", "tqdm"} & set(loaded)


@parametrize_with_checks([FlipProbitClassifier()])
def test_the_classifier_passes_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_classifier_finds_the_coefficients_and_the_flip_rate(rng):
    rows = rng.normal([100, 0], [10, 0.1], (100_000, 2))
    labels = (rows @ [0.2, -10] - 20 + rng.normal(size=len(rows)) > 0) ^ (
        rng.random(len(rows)) < 0.1
    )
    model = FlipProbitClassifier().fit(rows, np.where(labels, "yes", "no"))
    assert_allclose(
        [*model.coef_[0], *model.intercept_, model.flips_], [0.2, -10, -20, 0.1], rtol=0.05
    )
