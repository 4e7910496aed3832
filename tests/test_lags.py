import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from quantized_reference import lag_matrix

from scantid import lags


def test_columns_run_through_one_inputs_taps_then_the_next():
    u = [[1, 10], [2, 20], [3, 30], [4, 40]]
    expected = [[0, 0, 0, 0], [1, 0, 10, 0], [2, 1, 20, 10], [3, 2, 30, 20]]
    assert_array_equal(lags(u, 2, delay=1), expected)
    assert lags(u, 2, delay=1).shape == (4, 4)


@given(
    n=st.sampled_from([2, 7, 8, 9, 255, 256, 257, 1025]),
    inputs=st.integers(1, 3),
    taps=st.integers(1, 47),
    delay=st.sampled_from([0, 1, 9, 300]),
)
def test_matrix_and_product_equal_those_of_delayed_copies(isa, n, inputs, taps, delay):
    rng = np.random.default_rng(n)
    u, theta = rng.standard_normal((n, inputs)), rng.standard_normal(inputs * taps)
    expected = lag_matrix(u, taps, delay)
    assert_array_equal(lags(u, taps, delay=delay), expected)
    assert_allclose(lags(u, taps, delay=delay) @ theta, expected @ theta, atol=1e-12)


@pytest.mark.parametrize("dtype", ["<f8", ">f8"])
def test_product_over_many_blocks_is_a_convolution(isa, rng, dtype):
    u, theta = rng.standard_normal(200_003), rng.standard_normal(20)
    assert_allclose(lags(u.astype(dtype), 20) @ theta, np.convolve(u, theta)[: len(u)], atol=1e-12)


def test_a_nan_spoils_only_the_rows_that_touch_it(isa):
    u = np.ones(300)
    u[254] = np.nan
    assert np.flatnonzero(np.isnan(lags(u, 3, delay=1) @ [1, 0, 1])).tolist() == [255, 256, 257]


def test_a_dataframe_and_a_row_vector_are_signals(rng):
    u = rng.standard_normal((20, 2))
    assert_array_equal(lags(pd.DataFrame(u), 3), lag_matrix(u, 3))
    assert_array_equal(lags(u[:, :1].T, 3), lag_matrix(u[:, 0], 3))


def test_the_signal_is_not_copied():
    u = np.zeros(3)
    matrix = lags(u, 1)
    u[1] = 5
    assert_array_equal(matrix @ [2], [0, 10, 0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lags([1, 2], 0), ValueError, "taps must be at least 1"),
        (lambda: lags([1, 2], 2.0), TypeError, "taps must be a whole number"),
        (lambda: lags([1, 2], 5000), ValueError, "limit is 4,096"),
        (lambda: lags([1, 2], 1, delay=2**70), ValueError, "delay is .*; the limit is"),
        (lambda: lags([1, 2], 1, feedback="yes"), TypeError, "feedback must be True or False"),
        (lambda: lags([1, 2], 1, initial="rest"), ValueError, "'unknown' or 'zero'"),
        (lambda: lags(["a", "b"], 1), TypeError, "must hold numbers"),
        (lambda: lags(np.ones((2, 2, 2)), 1), ValueError, "must have shape"),
        (lambda: lags([1, 2], 2) @ [1], ValueError, "theta needs 2 entries"),
        (lambda: np.asarray(lags([1, 2], 2), copy=False), ValueError, "without being built"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
