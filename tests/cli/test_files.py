import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat, wavfile

from scantid.cli import main

X = np.array([0.5, -1.25, 2.0, 0.75, -3.5, 1.5, 0.25, -0.125, 4.5, 1.0])
TEXT = "time,x,other\n" + "".join(f"{k / 10},{x},{k % 3}\n" for k, x in enumerate(X))
LAG_ONE = (X - X.mean())[1:] @ (X - X.mean())[:-1] / len(X)


@pytest.fixture
def read(tmp_path, capsys):
    """The covariances that the command finds in a file, or its message."""

    def run(content, *options, name="table.csv"):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        status = main(["cumulants", str(path), "--order=2", "--max-lag=1", "--json", *options])
        out, err = capsys.readouterr()
        assert (status, bool(out), bool(err)) in [(0, True, False), (2, False, True)]
        return err or json.loads(out)["values"]

    return run


def with_times(times):
    return "time,x\n" + "".join(f"{time},{x}\n" for time, x in zip(times, X, strict=True))


FORMS = {
    "plain": TEXT,
    "bom and crlf": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": TEXT.replace("\n", "\r"),
    "semicolons": TEXT.replace(",", ";").replace(".", ",").replace("other", "µ").encode("cp1252"),
    "utf-16": TEXT.replace(",", "\t").encode("utf-16"),
    "spaces": TEXT.replace(",", "   ").replace("time", "time [s]"),
    "quoted commas": '"' + TEXT.replace(",", '","').replace(".", ",").replace("\n", '"\n"')[:-1],
    "titles": "Run 7, bench 2\nSample rate,10\n\n" + TEXT,
    "units": TEXT.replace("other\n", "other\n[s],[V],[-]\n"),
    "commented header": "# logger\n# " + TEXT,
    "half a quote": TEXT.replace("0.3,", '# he said, "wait\n0.3,'),
    "commented row": TEXT.replace("0.3,", "#0.25,999,1\n0.3,"),
    "empty rows": TEXT.replace("0.3,", "\n,,\n0.3,") + ",,\n\n",
    "trailing commas": TEXT.replace("\n", ",\n"),
    "capitals": TEXT.replace(",x,", ", X ,"),
    "text elsewhere": TEXT.replace("other", "other,note").replace(",1\n", ",1,ok\n"),
    "r": '"x"\n' + "".join(f'"{k}" {x}\n' for k, x in enumerate(X, 1)),
    "clock": with_times(f"23:59:5{k}" for k in range(10)),
    "dates": with_times(f"01/02/2024 12:00:0{k}" for k in range(10)),
    "coarse clock": with_times(k // 2 for k in range(10)),
    "days": with_times(f"2024-01-0{1 + k // 7}" for k in range(10)).replace("time", "Date"),
    "days of any form": with_times(f"{k + 8:02}/01/20" for k in range(10)).replace("time", "Date"),
    "hours past midnight": with_times(f"{(k + 20) % 24:02}:00" for k in range(10)),
    "noon each day": with_times(f"2024-01-1{k},12:00:00" for k in range(10)).replace(
        "time", "Date,Time"
    ),
    "temperature": TEXT.replace("time", "T_in").replace("0.4,", "9.9,"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_values(read, form):
    assert_allclose(read(FORMS[form], "--column", "x"), [X.var(), LAG_ONE])


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("\n".join(map(str, X)), []),
        ("\n".join(map(str, X)).replace(".", ","), []),
        ("x\n" + "\n".join(map(str, X)).replace(".", ","), []),
        (pd.Series(X).to_csv(), ["--column", "2"]),
        (pd.Series(X).to_csv(index=False), ["--skip-lines", "1"]),
        ("Rate,1000\nPoints,10\n" + TEXT.partition("\n")[2], ["--column", "2"]),
        (TEXT.replace(",x,", ',"U, V",'), ["--column", "u, v"]),
        (TEXT.replace("0.4,", "7.0,"), ["--column", "x", "--ignore-time"]),
    ],
)
def test_a_column_is_found_without_a_plain_name(read, content, options):
    assert_allclose(read(content, *options), [X.var(), LAG_ONE])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "empty"),
        (b"\x00\x01\x02\xff" * 9, "not text"),
        (TEXT.replace(",x,", ",volts,"), "'time', 'volts', 'other'"),
        (TEXT.replace("other", "X").replace(",x,", ",X ,"), "Give the number"),
        (TEXT.replace("0.75", "OVER"), "ine 5"),
        (TEXT.replace("2.0", "", 1).replace("0.1,", "\n0.1,"), "nan in line 5"),
        (TEXT.replace("2.0", "2,0"), "Line 4 has 4 cells"),
        (TEXT.replace(",", " ").replace(" 2.0", ""), "Line 4 has 2 cells"),
        (TEXT + "Total,5.6,9\n", "Line 12"),
        (TEXT.replace(",1\n", ',"a\n', 2), "Line 3 opens a quote"),
        ("x\n1\n2\n########\n4\n5\n6\n7\n8\n9\n10\n", "line 4"),
        ('a,x\n1,"1,000"\n2,"2,000"\n3,"3,000"\n', "--decimal"),
        ("Capture 1\n1,3\n3,1\n-1,3\n1,1\n", "one number or two"),
        ("u,x\n1,2\n3,5,,1\n2,2\n1,4\n", "Line 3 has 4 cells"),
        (with_times([0] * 10), "uneven"),
        (
            with_times(f"2024-01-0{9 - k // 5},0{k % 5}:00" for k in range(10)).replace(
                "time", "Date,Time"
            ),
            "backwards",
        ),
        (
            with_times(f"2024-01-0{1 + k // 5} 0{k}:00" for k in range(10)).replace(
                "time", "Date (UTC)"
            ),
            "uneven",
        ),
        ("x\n" + "".join(f"{x}\n" for x in X) + "\n5.63\n0.563\n-3.5\n4.5\n", "holds the sum"),
        ("day,x\n" + "".join(f"Mon,{x}\n" for x in X) + "Total,5.625\n", "Line 12 holds 'Total'"),
        ("x\n" + "".join(f"{x}\n" for x in X) + "5.63\n", "line 12, the column 'x' holds the sum"),
        (
            "x\n" + "".join(f"{x}\n" for x in X) + "\n0.563\n",
            "line 13, the column 'x' holds the mean",
        ),
        pytest.param("x\n1.234\n" + "987\n" * 5000, "--decimal", id="early thousands"),
        pytest.param("x\n" + "987\n" * 50_000 + "1.234\n12\n", "--decimal", id="late thousands"),
        pytest.param("x\n" + "1.987\n" * 50_000 + "12\n1.234\n", "--decimal", id="late hundreds"),
        ("Rate,Points\n1000,10\n" + with_times(range(10)), "--skip-lines 3"),
        (with_times(f"2024-01-{20 - k}" for k in range(10)).replace("time", "Date"), "backwards"),
        (with_times(range(10, 0, -1)).replace("time", "Elapsed time (s)"), "backwards"),
        (with_times(f"12:00:{k + 20 * (k > 4):02}" * (k != 2) for k in range(10)), "uneven"),
        (with_times([3, 1, 4, 0, 5, 9, 2, 6, 8, 7]).replace("time", "seconds"), "'seconds'"),
        ("x\n#DIV/0!\n1\n2\n3\n", "Line 2"),
        ('x\n1\n2\n""\n4\n5\n', "line 4"),
        ('x\n"1,234"\n987\n"2,500"\n12\n"-1,100"\n', "--decimal"),
        (pd.Series(X).to_csv(index=False), "--skip-lines"),
        (with_times([0, 1, 2, 3, 5, 6, 7, 8, 9, 10]), "at line 6"),
        (with_times(range(10, 0, -1)), "backwards"),
        (with_times(f"12:00:{k + 20 * (k > 4):02}" for k in range(10)), "uneven"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, content, words):
    message = read(content, "--column", "x")
    assert words in message
    assert "table.csv" in message


def test_binary_files_and_standard_input_give_the_same_values(read, tmp_path, capsys, monkeypatch):
    np.save(tmp_path / "a.npy", np.c_[-X, X])
    np.savez(tmp_path / "a.npz", x=X, notes=np.array([{}, {}]))
    savemat(tmp_path / "a.mat", {"both": np.c_[X**2, X], "rate": 5.0})
    wavfile.write(tmp_path / "a.wav", 8000, X.astype(np.float32))
    for name, column in [("a.npy", "2"), ("a.npz", "X"), ("a.mat", "both:2"), ("a.wav", "1")]:
        assert_allclose(read(None, "--column", column, name=name), [X.var(), LAG_ONE])
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    assert main(["cumulants", "-", "--column=x", "--order=2", "--max-lag=1", "--json"]) == 0
    assert_allclose(json.loads(capsys.readouterr().out)["values"], [X.var(), LAG_ONE])


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.mat", "a.wav"])
def test_a_damaged_binary_file_is_named(read, name):
    assert name in read(b"RIFF\x93NUMPY rubbish", name=name)


def test_a_matlab_7_3_file_is_named_with_the_way_out(read):
    assert "-v7" in read(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM", name="a.mat")


def test_a_pickled_array_is_never_loaded(read, tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, {}, {}]))
    assert "not a readable" in read(None, name="a.npy")


def test_a_truncated_recording_is_refused(read, tmp_path):
    wavfile.write(tmp_path / "a.wav", 8000, np.arange(3000, dtype=np.int16))
    assert "EOF" in read((tmp_path / "a.wav").read_bytes()[:2044], name="a.wav")


def test_empty_rows_that_no_time_vouches_for_are_pointed_out(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("x\n1\n2\n\n4\n5\n\n")
    assert main(["cumulants", str(tmp_path / "a.csv"), "--max-lag=0"]) == 0
    assert "Line 4 is empty or a comment, one of 1 " in capsys.readouterr().err


@pytest.mark.parametrize("cells", [["20.125", "21.000", "19.873"], ["20.125", "21", "19.87"]])
def test_decimals_that_cannot_separate_thousands_are_read(read, cells):
    values = np.array(cells * 9000, float)
    assert_allclose(read("x\n" + "\n".join(cells * 9000))[0], values.var())


def test_a_temperature_is_not_passed_over_as_the_time(read):
    assert "--column" in read("sample,T\n" + "".join(f"{k},{x}\n" for k, x in enumerate(X)))


def test_a_fault_far_down_a_long_file_has_its_line(read, monkeypatch):
    monkeypatch.setattr("scantid._io.table.reader.PIECE", 100)
    rows = ["time,x", *(f"{k},{k % 7}" for k in range(2000))]
    rows[500:500], rows[1500] = ["", "# note"], "1497,oops"
    assert "line 1501" in read("\n".join(rows), "--column=x")


def test_a_columns_name_is_never_reworded(read):
    message = read("row 5,max_lag\n1,2\n3,4\n", "--column=x")
    assert "'row 5', 'max_lag'" in message
