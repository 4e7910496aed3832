import dataclasses
import json
import warnings

import numpy as np
import pytest
import quantized_reference as ref
from numpy.testing import assert_allclose

import scantid
from scantid import lags
from scantid import quantized as qz
from scantid.cli import main

RNG = np.random.default_rng(5)
STATED = qz.Comparator("above", 0.5, 0.6, 0.1)
U, MATRIX, BITS = ref.record(RNG, STATED, 1500)
COLUMNS = {
    "u": U,
    "v": RNG.standard_normal(1500),
    "bit": BITS,
    "low": 1 - BITS,
    "code": ref.draw(MATRIX @ ref.THETA, qz.Quantizer([-1, 0, 1], 0.5, 0.05), RNG),
    "level": RNG.uniform(0.4, 0.6, 1500),
    "rate": RNG.uniform(0.05, 0.15, 1500),
    "count": RNG.integers(0, 4, 1500),
    "clean": MATRIX @ ref.THETA > 0,
}
SYSTEM = "--input u --output bit --taps 3"
SENSOR = "--one-means above --threshold 0.5 --noise-scale 0.6 --flips 0.1"
BOTH = f"{SYSTEM} {SENSOR}"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("fit") / "run.csv"
    rows = np.column_stack(list(COLUMNS.values()))
    np.savetxt(path, rows, "%.17g", ",", header=",".join(COLUMNS), comments="")
    return path


@pytest.fixture
def run(table, capsys):
    return lambda options: (main(["fit", str(table), *options.split()]), *capsys.readouterr())


def api(sensor=STATED, regressors=None, readings=BITS, **options):
    return qz.fit(lags(U, 3) if regressors is None else regressors, readings, sensor, **options)


def above(*fields, **named):
    return api(qz.Comparator("above", *fields, **named))


ABOVE = f"{SYSTEM} --one-means above"
OPTIONS = {
    BOTH: api,
    ABOVE: above,
    f"{ABOVE} --threshold 0.5": lambda: above(0.5),
    f"{ABOVE} --threshold 0.7 --offset 0.2": lambda: above(0.7, offset=0.2),
    f"{ABOVE} --noise-scale 0.6 --hysteresis 0.1": lambda: above(None, 0.6, hysteresis=0.1),
    f"{ABOVE} --symmetric": lambda: above(flips=qz.Symmetric()),
    f"{BOTH} --cov sandwich": lambda: api(cov="sandwich"),
    f"{BOTH} --feedback": lambda: api(regressors=lags(U, 3, feedback=True)),
    f"{BOTH} --delay -1": lambda: api(regressors=lags(U, 3, delay=-1)),
    "--input u --output code --taps 3 --edges -1,0,1 --offset 0.3": lambda: api(
        qz.Quantizer([-1, 0, 1], offset=0.3), readings=COLUMNS["code"]
    ),
    f"{ABOVE} --threshold-column level --flips 0.1": lambda: above(COLUMNS["level"], flips=0.1),
    f"{ABOVE} --flips-column rate": lambda: above(flips=COLUMNS["rate"]),
    f"{ABOVE} --noise logistic": lambda: above(noise="logistic"),
    f"{ABOVE} --near-threshold 0.2,1": lambda: above(flips=qz.NearThreshold(0.2, 1)),
    f"{ABOVE} --asymmetric 0.08,auto": lambda: above(flips=qz.Asymmetric(0.08)),
    "--input 1 --output LOW --taps 3 --one-means below": lambda: api(
        qz.Comparator("below"), readings=1 - BITS
    ),
    "--input u --output code --taps 3 --edges -1,0,1": lambda: api(
        qz.Quantizer([-1, 0, 1]), readings=COLUMNS["code"]
    ),
    f"{BOTH} --input v": lambda: api(regressors=lags(np.column_stack([U, COLUMNS["v"]]), 3)),
    f"{BOTH} --delay 1": lambda: api(regressors=lags(U, 3, delay=1)),
    f"{BOTH} --initial zero": lambda: api(regressors=lags(U, 3, initial="zero")),
    f"{BOTH} --weights count": lambda: api(weights=COLUMNS["count"]),
    f"{BOTH} --ridge 0.2": lambda: api(prior=qz.Ridge(0.2)),
    f"{BOTH} --smooth-decay": lambda: api(prior=qz.SmoothDecay()),
    f"{BOTH} --box -0.3,0.5": lambda: api(within=qz.Box(-0.3, 0.5)),
    f"{BOTH} --ball 0.5": lambda: api(within=qz.Ball(0.5)),
    f"{BOTH} --method em --start -1,0,1 --tol 1e-3": lambda: api(
        method="em", start=[-1, 0, 1], tol=1e-3
    ),
    f"{BOTH} --workers 3": api,
    f"{BOTH} --taps auto": lambda: qz.select_taps(U, BITS, STATED, 32),
    f"{BOTH} --taps auto --max-taps 2": lambda: qz.select_taps(U, BITS, STATED, 2),
}


@pytest.mark.parametrize("options", OPTIONS)
def test_each_option_gives_what_the_api_gives(run, options):
    status, out, err = run(f"{options} --json")
    with warnings.catch_warnings(record=True, action="always") as caught:
        found, expected = json.loads(out), OPTIONS[options]()
    assert (status, err.count("\n")) == (0 if expected.trusted else 3, len(caught))
    verdicts = {name: check.passed for name, check in expected.checks.items()}
    assert {name: check["passed"] for name, check in found["checks"].items()} == verdicts
    assert list(found) == [field.name for field in dataclasses.fields(qz.Fit)]
    for name in ("theta", "stderr", "loglik", "n_samples", "delay"):
        assert_allclose(found[name], getattr(expected, name), rtol=1e-8, err_msg=name)
    assert found["sensor_stderr"] == pytest.approx(expected.sensor_stderr)
    assert len(found["history"]) == len(expected.history)


def test_the_table_is_the_fits_summary(run):
    assert run(BOTH) == (0, api().summary() + "\n", "")


def test_an_unconverged_fit_is_printed_with_a_warning_and_status_3(run):
    status, out, err = run(f"{BOTH} --method em --max-iter 2")
    assert status == 3
    assert "NOT CONVERGED" in out
    assert err.startswith("scantid: warning:")
    assert "--max-iter" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (f"{BOTH} --output missing", "no column 'missing'"),
        (BOTH.replace("bit", "code"), "readings must be 0 and 1"),
        (f"{BOTH} --input u", "only 3 of 6 taps"),
        (f"{BOTH} --noise-scale -1", "--noise-scale must be positive"),
        (f"{BOTH} --taps auto --ridge 1", "--taps auto takes no prior"),
        (f"{SYSTEM} --edges 0,1 --threshold 1", "--edges takes no threshold"),
        (
            f"{SYSTEM} --one-means below --threshold 0.5 --offset 0",
            "--one-means is the wrong way round",
        ),
        (f"{ABOVE.replace('bit', 'clean')} --threshold 0 --flips 0", "--ball"),
    ],
)
def test_bad_input_gives_one_message_and_status_2(run, options, message):
    status, out, err = run(options)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize("options", [SYSTEM, f"{BOTH} --edges 0,1", f"{BOTH} --box 1"])
def test_bad_usage_exits_with_status_2(run, options):
    with pytest.raises(SystemExit) as caught:
        run(options)
    assert caught.value.code == 2


def test_a_missing_file_is_named(tmp_path, capsys):
    assert main(["fit", str(tmp_path / "absent.csv"), *BOTH.split()]) == 2
    assert "absent.csv" in capsys.readouterr().err


def test_the_demo_finds_the_papers_taps(capsys):
    assert main(["demo", "fit"]) == 0
    lines = capsys.readouterr().out.splitlines()
    true, estimate = np.array([line.split()[:2] for line in lines[-3:]], float).T
    assert true.tolist() == [-1, 0, 1]
    assert_allclose(estimate, true, atol=0.02)


def test_info_reports_the_version_instruction_set_and_workers(isa, capsys, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert main(["info", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    expected = {"version": scantid.__version__, "instruction_set": isa, "workers": 1}
    assert expected.items() <= facts.items()
    assert main(["info"]) == 0
    assert f"instruction set  {isa}\n" in capsys.readouterr().out


def test_automatic_taps_follow_a_long_response(tmp_path, capsys, rng):
    u = rng.standard_normal(20_000)
    bits = qz.simulate(lags(u, 70), np.full(70, 0.2), STATED, rng=rng)
    np.savez(tmp_path / "a.npz", u=u, bit=bits)
    assert main(["fit", str(tmp_path / "a.npz"), *f"{BOTH} --taps auto --json".split()]) == 0
    assert len(json.loads(capsys.readouterr().out)["theta"]) == 70


def plant_log(tmp_path, drift=0.0):
    rng = np.random.default_rng(0)
    u, sensor = rng.standard_normal(20_000), qz.Comparator("above", 0.5, 1.0, 0.02)
    terms = {"u": scantid.rational(u, 1, delay=9), "drift": scantid.trend(1)}
    np.savez(
        tmp_path / "log.npz", heat=u, hot=qz.simulate(terms, [0.6, -0.9, drift], sensor, rng=1)
    )
    return f"fit {tmp_path}/log.npz --input heat --output hot --one-means above --noise-scale 1"


@pytest.mark.parametrize(
    ("drift", "words"),
    [(0, ""), (1, ""), (0, "--poles 1 --delay 9"), (1, "--poles 1 --zeros 0 --delay 9 --trend 1")],
)
def test_a_plant_is_chosen_or_stated(tmp_path, capsys, drift, words):
    outputs = f"--rate 10 --save {tmp_path}/fit.json --plot {tmp_path}/fit.svg"
    assert main(f"{plant_log(tmp_path, drift)} {words} {outputs}".split()) == 0
    printed, fit = capsys.readouterr().out, scantid.load(tmp_path / "fit.json")
    assert (
        "rational(heat, poles=1, zeros=0, delay=9)" in printed and "dead time of 0.9 s" in printed
    )
    assert ("drift" in fit.terms) == bool(drift) and ("Runners-up" in printed) == (not words)
    assert abs(fit.response("heat").gain - 6) < 4 * fit.response().gain_stderr
    assert "Hz" in (tmp_path / "fit.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--zeros 1", "--zeros goes with --poles"),
        ("--delay 3", "Without --taps or --poles"),
        ("--poles 33", "--poles is 33; the limit is 32"),
        ("--taps 3 --trend 999", "--trend is 999"),
        ("--poles 1 --rate 0", "--rate must be positive"),
    ],
)
def test_options_that_make_no_model_are_named(tmp_path, capsys, words, message):
    assert main(f"{plant_log(tmp_path)} {words}".split()) == 2
    assert message in capsys.readouterr().err


def test_the_tuned_priors_have_options(tmp_path, capsys):
    for words, zeros in ("--sparse", True), ("--ridge auto", False):
        main(f"{plant_log(tmp_path)} --taps 80 {words} --json".split())
        assert (0 in json.loads(capsys.readouterr().out)["theta"]) == zeros


def test_several_outputs_are_fitted_in_one_call(run, tmp_path):
    sensor = qz.Comparator("above", flips=0.1)
    options = f"{SYSTEM} --output low --one-means above --flips 0.1"
    status, out, _ = run(f"{options} --json --save {tmp_path}/fits.json --plot {tmp_path}/fits.svg")
    tree = json.loads(out)
    assert status == 0 and tree["names"] == ["bit", "low"]
    assert_allclose(tree["outcomes"][1]["theta"], api(sensor, readings=1 - BITS).theta)
    assert_allclose(scantid.load(tmp_path / "fits.json")["bit"].theta, api(sensor).theta)
    status, out, err = run(f"{options} --output code")
    assert status == 3 and "record 'code': refused" in out and "line" in err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--output bit --taps 3", "given twice"),
        ("--output low", "share one model"),
        ("--output low --taps 3 --method em", "no --method"),
    ],
)
def test_several_outputs_refuse_what_they_cannot_do(run, options, words):
    status, _, err = run(f"--input u --output bit --one-means above {options}")
    assert status == 2 and words in err
