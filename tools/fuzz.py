"""Feed damaged files to the readers: ``python tools/fuzz.py tables|fits SECONDS``.

Anything but a result or a clear refusal, and any case over two seconds, ends the run.
"""

import contextlib
import io
import json
import random
import sys
import tempfile
import time
from pathlib import Path

import scantid
from scantid._io.saved import digest
from scantid.cli import main

TABLE = "time,x,bit\n" + "".join(
    f"{k / 10},{(k * 37 % 11 - 5) / 4},{k % 3 % 2}\n" for k in range(30)
)
TABLES = [
    TABLE.encode(),
    ("Run 7\n\n" + TABLE.replace(",", ";").replace(".", ",")).encode("cp1252"),
    TABLE.replace(",", "\t").encode("utf-16"),
    ("# note\n" + TABLE.replace(",", "  ")).encode(),
    ("x\n" + "\n".join(line.split(",")[1] for line in TABLE.splitlines()[1:])).encode(),
    ("time,x\n" + "".join(f"2026-03-01T10:00:{k:02},{k % 7}\n" for k in range(20))).encode(),
]
WORDS = [
    *b'\n \r , ; " # . - e \t \x00 \xff \xef\xbb\xbf nan inf TRUE 1e999 : \x1a'.split(b" "),
    b" ",
    b"9" * 20,
]
VALUES = [None, True, -1, 1e308, 10**400, "x", [], [[1], 2], {}, {"type": "Fit"}, {"type": "real"}]


def damaged(rng, content):
    for _ in range(rng.randint(1, 6)):
        at, other = rng.randint(0, len(content)), rng.randint(0, len(content))
        new = rng.choice([rng.choice(WORDS), rng.randbytes(1), content[other : other + 20], b""])
        content = content[:at] + new + content[at + rng.choice([0, 0, 1, 5, 200]) :]
    return content


def try_table(rng, path):
    path.write_bytes(damaged(rng, rng.choice(TABLES)))
    column = rng.choice([[], ["--column=x"], ["--column=x"], ["--column=2"], ["--column=x,bit"]])
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        status = main(["cumulants", str(path), "--order=2", "--max-lag=1", *column])
    messages = [line for line in err.getvalue().split("\n") if line and "warning: " not in line]
    assert (status, len(messages)) in [(0, 0), (2, 1)], err.getvalue()


def try_fit(rng, path):
    content = rng.choice(sorted(Path(__file__).parents[1].glob("tests/saved/*.json"))).read_bytes()
    if rng.random() < 0.3:
        content = damaged(rng, content)
    else:  # change a value, and mend the checksum so that the decoder sees it
        document = json.loads(content)
        node = document["result"]
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.7):
                break
            node = node[key]
        node[key] = rng.choice(VALUES)
        content = json.dumps(document | {"sha256": digest(document["result"])}).encode()
    path.write_bytes(content)
    try:
        scantid.load(path)
    except ValueError as error:
        assert str(path) in str(error), error


if __name__ == "__main__":
    attempt, end = (
        {"tables": try_table, "fits": try_fit}[sys.argv[1]],
        time.time() + float(sys.argv[2]),
    )
    with tempfile.TemporaryDirectory() as folder:
        path, seed = Path(folder, "case.txt"), 0
        while (began := time.time()) < end:
            try:
                attempt(random.Random(seed), path)
                assert time.time() < began + 2 or not seed, "too slow"
            except BaseException:
                print(f"case {seed}: {path.read_bytes()[:2000]!r}")
                raise
            seed += 1
    print(f"{seed} cases passed")
