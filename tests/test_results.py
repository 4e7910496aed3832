"""Saved fits and pictures. The files in saved/ must open in every later version."""

import dataclasses
import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import scantid
from scantid import blind, cumulants, lags
from scantid import quantized as qz
from scantid.cli import main

matplotlib.use("agg")
SAVED, PAM = Path(__file__).parent / "saved", blind.pam(4)
U = np.sin(np.arange(600) ** 2.0)
SENT = PAM.levels[np.random.default_rng(0).integers(4, size=4000)]
RECEIVED = np.convolve(SENT, [1, 0.3])[:4000] + np.random.default_rng(1).normal(0, 0.1, 4000)


def fitted(true, asked=None):
    return qz.fit(lags(U, 2), qz.simulate(lags(U, 2), [3, -1.5], true, rng=0), asked or true)


RESULTS = {
    "comparator": lambda: fitted(
        qz.Comparator("above", 1.0, 1.0, 0.0),
        qz.Comparator("above", 1.0, flips=qz.Asymmetric(0.0), offset=0),
    ),
    "per-sample": lambda: fitted(
        qz.Comparator("below", np.where(U > 0.99, np.nan, np.roll(U, 9)), 1.0, U**2 / 9)
    ),
    "near-threshold": lambda: fitted(
        qz.Comparator("below", 0.5, 1.0, qz.NearThreshold(0.2, 1), "logistic")
    ),
    "flip-curve": lambda: fitted(
        qz.Comparator(
            "below", 0.5, 1.0, qz.FlipCurve(lambda x: np.where(x < 1, (1 - x) ** 4 / 9, 0))
        )
    ),
    "quantizer": lambda: fitted(qz.Quantizer([-1, 0, 2], 0.5, 0.05), qz.Quantizer([-1, 0, 2])),
    "wiener": lambda: blind.identify(RECEIVED, PAM, blind.Wiener(2)),
    "network": lambda: blind.identify(RECEIVED, PAM, blind.Network(2, 3)),
    "continuous": lambda: blind.match_cumulants(
        np.convolve(np.random.default_rng(0).gamma(2, size=99_000), [1, 0.3]),
        blind.ContinuousSource(stats.gamma(2, scale=1.0)),
        blind.Linear(2),
    ),
    "equalized": lambda: blind.equalize(
        RECEIVED[:300] + 1j * RECEIVED[300:600], blind.qam(16), taps=7
    ),
}
result = functools.cache(lambda name: RESULTS[name]())


def assert_same(one, other):
    assert type(one) is type(other)
    if dataclasses.is_dataclass(one):
        for field in dataclasses.fields(one):
            assert_same(getattr(one, field.name), getattr(other, field.name))
    elif isinstance(one, tuple):
        for pair in zip(one, other, strict=True):
            assert_same(*pair)
    elif hasattr(one, "dist"):
        assert one.stats("mvsk") == other.stats("mvsk")
    else:
        np.testing.assert_equal(one, other)


@pytest.mark.parametrize("name", RESULTS)
def test_a_saved_result_comes_back_to_the_last_bit(tmp_path, name):
    result(name).save(tmp_path / "fit.json")
    assert_same(scantid.load(tmp_path / "fit.json"), result(name))


@pytest.mark.parametrize("name", RESULTS)
def test_files_of_format_1_open_and_work(name):
    old = scantid.load(SAVED / f"{name}.json")
    if not isinstance(old, qz.Fit):
        stored = json.loads((SAVED / f"{name}.json").read_text())["result"]["trusted"]
        assert [check.passed for check in old.checks.values()] == [old.trusted] == [stored]
    if isinstance(old, qz.Fit):
        given = {"threshold": 0.3, "flips": 0.1} if name == "per-sample" else {}
        chances = [each.predict_proba(lags(U, 2), **given) for each in (old, result(name))]
        assert_allclose(*chances, atol=0.2)
        assert (old.trusted, old.checks, old.sensor.offset) == (None, {}, 0)
        assert "not checked" in old.summary() and len(old.plot().axes) == 5
    elif name == "continuous":
        assert_allclose(old.channel.weights, [1, 0.3], atol=0.03)
    elif name == "equalized":
        assert_array_equal(old.apply(old.preview).symbols, old.symbols)
    else:
        assert blind.error_rate(old.equalize(RECEIVED).symbols, SENT, PAM) < 0.002


@settings(max_examples=200)
@given(st.integers(0, 10**6), st.binary(max_size=3), st.integers(0, 3))
def test_a_damaged_file_is_refused_or_unchanged_in_meaning(tmp_path, place, new, dropped):
    content = (SAVED / "wiener.json").read_bytes()
    place %= len(content)
    (tmp_path / "fit.json").write_bytes(content[:place] + new + content[place + dropped :])
    try:
        loaded = scantid.load(tmp_path / "fit.json")
    except ValueError as error:
        assert "fit.json" in str(error)
    else:
        assert_same(loaded, scantid.load(SAVED / "wiener.json"))


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    (tmp_path / "fit.json").write_text(json.dumps({"format": "scantid", "version": 99}))
    with pytest.raises(ValueError, match="Upgrade"):
        scantid.load(tmp_path / "fit.json")


def test_a_failed_save_leaves_the_old_file_whole_and_a_good_one_its_permissions(
    tmp_path, monkeypatch
):
    path = tmp_path / "fit.json"
    path.write_text("old")
    path.chmod(0o600)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: os.close(-1))
        with pytest.raises(OSError, match=r"fit\.json"):
            result("wiener").save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
    result("wiener").save(path)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", RESULTS)
def test_every_result_draws_data_in_each_panel(name):
    figure = result(name).plot()
    figure.draw_without_rendering()
    panels = {qz.Fit: 7, blind.ChannelFit: 3, blind.Equalized: 2}[type(result(name))]
    assert [axes.has_data() for axes in figure.axes] == [True] * panels


def test_the_cumulant_picture_shows_the_slices():
    found = cumulants.estimate(RECEIVED + 1j * RECEIVED[::-1], 3, 2)
    real, imaginary = found.plot().axes[1].lines[:2]
    assert_allclose(
        real.get_ydata() + 1j * imaginary.get_ydata(), [found[lag, lag] for lag in range(-2, 3)]
    )


@pytest.mark.filterwarnings("ignore:.*Freeing flips")
def test_the_sensor_panel_shows_a_wrong_model(rng):
    u, true = rng.normal(size=50_000), qz.Comparator("below", 0.5, 1.0, 0.1)
    bits = qz.simulate(u, [3], true, rng=rng)
    fits = [qz.fit(u, bits, qz.Comparator("below", flips=flips)) for flips in (None, 0.0)]
    right, wrong = (np.abs(np.diff(fit.plot().axes[2].lines[1].get_xydata())).max() for fit in fits)
    assert right < 0.04 and wrong > 0.1


def test_a_name_in_a_picture_stays_text(rng):
    names = [r"$\broken{$", "_hidden"]
    inputs = lags(pd.DataFrame(rng.normal(size=(500, 2)), columns=names), 2)
    figure = qz.fit(
        inputs, inputs @ np.ones(4) > rng.normal(size=500), qz.Comparator("above", flips=0.0)
    ).plot()
    figure.draw_without_rendering()
    for axes in (figure.axes[0], figure.axes[5]):
        assert [text.get_text() for text in axes.get_legend().get_texts()] == names


def test_a_command_saves_and_draws(tmp_path, capsys):
    np.save(tmp_path / "rx.npy", RECEIVED)
    outputs = [f"--save={tmp_path}/fit.json", f"--plot={tmp_path}/fit.svg", "--json"]
    assert (
        main(
            [
                "identify",
                f"{tmp_path}/rx.npy",
                "--source=pam4",
                "--model=linear",
                "--taps=2",
                *outputs,
            ]
        )
        == 0
    )
    assert (
        scantid.load(tmp_path / "fit.json").loglik == json.loads(capsys.readouterr().out)["loglik"]
    )
    assert "<svg" in (tmp_path / "fit.svg").read_text()


@pytest.mark.parametrize(
    ("script", "pictures"), [("guo_figures", 3), ("dai_figures", 3), ("readme_picture", 1)]
)
def test_each_example_draws_its_pictures(tmp_path, script, pictures):
    path = SAVED.parents[1] / "examples" / f"{script}.py"
    subprocess.run(
        [sys.executable, path, tmp_path, "1"], check=True, env=os.environ | {"MPLBACKEND": "agg"}
    )
    assert len(list(tmp_path.glob("*.png"))) == pictures
