"""Masks, nulls, labels and imaginary parts survive every container, or are refused."""

import dask.array as da
import netCDF4
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from scantid import cumulants, lags
from scantid import quantized as qz

RNG, SENSOR = np.random.default_rng(3), qz.Comparator("above", 0.3, 1.0, 0.05)
MATRIX = RNG.integers(-2, 3, (3000, 2))
BITS = qz.simulate(MATRIX, [1, -0.5], SENSOR, rng=RNG)
LOST = RNG.random(3000) < 0.1
TABLES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


def masked(values):
    return np.ma.masked_equal(np.where(LOST, 99, values.T).T, 99)


def with_none(values):
    return masked(values).tolist()


def in_netcdf(values):
    data = netCDF4.Dataset(f"{id(values)}.nc", "w", diskless=True)
    variable = data.createVariable("x", "i2", data.createDimension("t", len(values)))
    variable[:] = masked(values)
    return variable


VECTORS = {
    "masked": masked,
    "dask": lambda x: da.from_array(masked(x), 700, asarray=False),
    "netCDF": in_netcdf,
    "arrow": lambda x: pa.array(with_none(x)),
    "arrow dictionary": lambda x: pa.array(with_none(x)).dictionary_encode(),
    "arrow chunks": lambda x: pa.chunked_array([pa.array(with_none(x)).dictionary_encode()]),
    "polars": lambda x: pl.Series(with_none(x)),
    "nullable": lambda x: pd.Series(with_none(x), dtype="Int16"),
    "pandas on arrow": lambda x: pd.Series(with_none(x), dtype="int16[pyarrow]"),
    "categorical": lambda x: pd.Series(with_none(x), dtype="category"),
    "list": with_none,
}


def assert_rows_are_lost(fit, matrix=MATRIX):
    assert fit.n_samples == np.count_nonzero(~LOST)
    assert_allclose(fit.theta, qz.fit(matrix[~LOST], BITS[~LOST], SENSOR).theta, atol=1e-5)


@pytest.mark.parametrize("kind", VECTORS)
def test_a_null_in_a_vector_is_a_lost_sample(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_rows_are_lost(qz.fit(MATRIX, VECTORS[kind](BITS), SENSOR))
    u = MATRIX[:, 0]
    assert_rows_are_lost(qz.fit(lags(VECTORS[kind](u), 1), BITS, SENSOR), u[:, None])
    with pytest.raises(ValueError, match="finite"):
        cumulants.estimate(VECTORS[kind](u.copy()), 2, 1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: list(masked(MATRIX)),
        lambda: da.from_array(masked(MATRIX), (700, 1), asarray=False),
        lambda: pd.DataFrame(with_none(MATRIX)).convert_dtypes(),
        lambda: pl.DataFrame(with_none(MATRIX), orient="row"),
        lambda: pa.table({"a": VECTORS["arrow dictionary"](MATRIX[:, 0]), "b": MATRIX[:, 1]}),
    ],
)
def test_a_null_in_a_matrix_is_a_lost_row(make):
    assert_rows_are_lost(qz.fit(make(), BITS, SENSOR))


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("wrap", [lambda table: table, lambda table: lags(table, 1)])
def test_column_names_are_kept_and_checked(kind, wrap):
    def table(*names):
        return wrap(TABLES[kind](dict(zip(names, MATRIX.T, strict=True))))

    fit = qz.fit(table("fan", "door"), BITS, SENSOR)
    assert fit.inputs == ("fan", "door")
    assert_allclose(fit.predict_proba(table("fan", "door")), fit.predict_proba(wrap(MATRIX)))
    for names in [("door", "fan"), ("fan", "window")]:
        with pytest.raises(ValueError, match="those of the fit"):
            fit.predict_proba(table(*names))


def test_a_pandas_index_in_an_arrow_table_is_no_regressor():
    table = pa.Table.from_pandas(pd.DataFrame(MATRIX, columns=["a", "b"])[~LOST])
    assert_rows_are_lost(qz.fit(table, BITS[~LOST], SENSOR))


@pytest.mark.parametrize("name", ["readings", "weights", "threshold", "flips"])
def test_pandas_objects_with_other_indexes_are_refused(name):
    given = {"readings": BITS, "weights": None, "threshold": 0.3, "flips": 0.05}
    given[name] = pd.Series(BITS if name == "readings" else RNG.uniform(0.01, 0.1, 3000))[::-1]
    sensor = qz.Comparator("above", given["threshold"], 1.0, given["flips"])
    for regressors in (pd.DataFrame(MATRIX), lags(pd.Series(MATRIX[:, 0]), 2)):
        with pytest.raises(ValueError, match=f"index of {name} differs"):
            qz.fit(regressors, given["readings"], sensor, weights=given["weights"])


@pytest.mark.parametrize("dtype", [complex, object, "category", pd.SparseDtype(complex)])
def test_imaginary_parts_survive_in_any_series(dtype):
    x = MATRIX @ [1, 1j]
    series = pd.Series(x, dtype=dtype)
    assert_allclose(cumulants.estimate(series, 3, 2).values, cumulants.estimate(x, 3, 2).values)
    assert_allclose(np.asarray(lags(series, 1))[:, 0], x)


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
def test_dates_are_refused(zone):
    dates = pd.Series(pd.date_range("2020-01-01", periods=3000, freq="s", tz=zone))
    frame = pd.DataFrame({"u": MATRIX[:, 0], "when": dates})
    for value in (dates, frame, pa.array(dates), pl.from_pandas(frame)):
        with pytest.raises((TypeError, ValueError), match="numbers"):
            qz.fit(lags(value, 2), BITS, SENSOR)
