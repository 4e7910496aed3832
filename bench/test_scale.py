"""Long records, workers, a cluster, imports and files."""

import compileall
import importlib.util
import os
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, wait

import scantid
from scantid import blind, cumulants, lags
from scantid import quantized as qz
from scantid._io.read import read

PAM, SENSOR, PIECE = blind.pam(4), qz.Comparator("above", flips=0.1), 10_000_000
CALLS = {
    "fit, 16 taps": lambda x, bits, **team: qz.fit(lags(x, 16), bits, SENSOR, **team),
    "estimate, order 4, max_lag 8": lambda x, _, **team: cumulants.estimate(x, 4, 8, **team),
    "identify, Linear(2)": lambda x, _, **team: blind.identify(x, PAM, blind.Linear(2), **team),
    "equalize, 31 taps": lambda x, _, **team: blind.equalize(x, PAM, **team),
}


def signal(seed):
    rng = np.random.default_rng(seed)
    symbols = rng.integers(0, 4, PIECE + 1) * 2 - 3
    return (1000 * symbols[1:] + 300 * symbols[:-1] + rng.normal(0, 100, PIECE)).astype(np.int16)


def bits_of(x):
    sensor = qz.Comparator("above", 0.3, 1.0, 0.1)
    return qz.simulate(lags(x, 16), 4e-4 * (-0.7) ** np.arange(16), sensor, rng=abs(int(x[0])))


@pytest.fixture(scope="module")
def on_disk(tmp_path_factory):
    """A billion int16 samples, and a bit for each."""
    paths = [tmp_path_factory.mktemp("record") / name for name in ("x", "bits")]
    pieces = [(x, bits_of(x)) for x in map(signal, range(10))]
    for which, path in enumerate(paths):
        with open(path, "wb") as stream:
            for k in range(100):
                pieces[k % 10][which].tofile(stream)
            os.fsync(stream.fileno())
    yield paths
    for path in paths:
        path.unlink()


@pytest.mark.parametrize(
    "n", ["1e7", "1e8", "1e9", "1e9, cold cache", "1e7, one worker", "1e8, one worker"]
)
@pytest.mark.parametrize("name", CALLS)
def test_time_per_sample(measure, on_disk, name, n):
    count = int(float(n[:3]))
    if count == 10**9 and name.startswith("equalize"):
        pytest.skip("its result would take 16 GB")

    def call():
        for path in on_disk * ("cold" in n):
            with open(path) as stream:
                os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        x, bits = (
            np.memmap(path, dtype, "r")[:count]
            for path, dtype in zip(on_disk, ["i2", "u1"], strict=True)
        )
        return CALLS[name](x, bits, workers=1 if "one" in n else None)

    measure(f"{name}, per 1e7 samples", f"N = {n}", call, scale=1e7 / count)


@pytest.fixture
def on_a_cluster():
    # Starting a cluster sets OMP_NUM_THREADS=1 in this process too.
    with (
        mock.patch.dict(os.environ),
        Client(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as client,
    ):
        x = da.arange(20, chunks=1).map_blocks(
            lambda k: signal(k[0]), dtype=np.int16, chunks=(PIECE,)
        )
        arrays = client.persist([x, x.map_blocks(bits_of, dtype=np.uint8)])
        wait(arrays)
        yield arrays


@pytest.mark.parametrize("where", ["threads", "two worker processes"])
def test_cluster(measure, on_a_cluster, where):
    arrays = da.compute(*on_a_cluster) if where == "threads" else on_a_cluster
    measure(
        "fit, 16 taps, N = 200,000,000", where, lambda: CALLS["fit, 16 taps"](*arrays, workers=2)
    )


@pytest.mark.parametrize(
    "modules", ["numpy", "scantid", "scantid.quantized, scantid.cumulants, scantid.blind"]
)
def test_import(measure, modules, tmp_path):
    """From a copy of the package, since an editable install would run its build first."""
    for module in pkgutil.walk_packages(scantid.__path__, "scantid."):
        origin = Path(importlib.util.find_spec(module.name).origin)
        folder = tmp_path.joinpath(*module.name.split(".")[: None if module.ispkg else -1])
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(origin, folder)
    shutil.copy(scantid.__file__, tmp_path / "scantid")
    compileall.compile_dir(tmp_path, quiet=1)
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}:{Path(np.__file__).parents[1]}"}
    measure(
        "python -c import ...",
        modules,
        lambda: subprocess.run(
            [sys.executable, "-S", "-c", f"import {modules}"], env=environment, check=True
        ),
    )


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("table") / "run.csv", np.random.default_rng(0)
    rows = [f",{x:.4f},{int(x > 0)},{x * x:.3f}\n" for x in rng.normal(size=1000)]
    with open(path, "w") as stream:
        stream.write("time,drive,bit,other\n")
        stream.writelines(f"{k}{rows[k % 1000]}" for k in range(10_000_000))
    yield path
    path.unlink()


@pytest.mark.parametrize(
    "who",
    [
        "pandas.read_csv",
        "pandas.read_csv, the time too",
        "scantid, --ignore-time",
        "scantid, checking the time column too",
    ],
)
def test_reading(measure, table, who):
    def call():
        if who.startswith("pandas"):
            return pd.read_csv(table, usecols=["time", "drive", "bit"][("time" not in who) :])[
                "bit"
            ]
        return read(str(table), ["drive", "bit"], ignore_time="ignore" in who).columns[1]

    assert (
        measure(
            "two of four columns, 10,000,000 rows", who, call, lambda bits: len(bits) - 10_000_000
        )
        == 0
    )
