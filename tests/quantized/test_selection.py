import numpy as np
import pytest
import quantized_reference as ref
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from scantid import lags
from scantid import quantized as qz


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("inputs", "delay"), [(1, 0), (2, 2)])
def test_select_taps_refits_the_length_with_the_lowest_bic(seed, inputs, delay):
    rng, sensor = np.random.default_rng(seed), qz.Comparator("above", 0.3, 1, 0.05)
    u, theta = rng.standard_normal((800, inputs)), np.tile(0.55 ** np.arange(6), inputs)
    bits = ref.draw(ref.lag_matrix(u, 6, delay) @ theta, sensor, rng)

    def best(taps, first):
        matrix = ref.lag_matrix(u, taps, delay)[first:]
        theta = ref.constrained_maximum(matrix, bits[first:], sensor)
        value = ref.sums(matrix, bits[first:], sensor, theta).value
        return theta, len(theta) * np.log(len(matrix)) - 2 * value

    taps = min(range(1, 7), key=lambda taps: best(taps, delay + 5)[1])
    fit = qz.select_taps(u, bits, sensor, 6, delay=delay)
    assert_allclose(fit.theta, best(taps, delay + taps - 1)[0], atol=1e-5)


def effective(matrix, bits):
    """Full rank, and positive multiples of the signed rows that add up to zero (Stiemke)."""
    signed = matrix * (2 * bits - 1)[:, None]
    n, p = signed.shape
    balance = linprog(np.zeros(n), A_eq=signed.T, b_eq=np.zeros(p), bounds=(1, None))
    return np.linalg.matrix_rank(signed) == p and balance.status == 0


@pytest.mark.parametrize("noise", [0, 0.1, 3])
@given(n=st.sampled_from([2, 5, 12, 40, 400]), p=st.integers(1, 5), ties=st.booleans())
def test_is_effective_agrees_with_a_linear_program(noise, n, p, ties):
    rng = np.random.default_rng([n, p])
    matrix = rng.integers(-1, 2, (n, p)) if ties else rng.standard_normal((n, p))
    bits = matrix @ rng.integers(1, 3, p) + noise * rng.standard_normal(n) > 0
    assert qz.is_effective(matrix, bits) == effective(matrix, bits)


def test_one_wrong_bit_makes_a_long_record_effective(rng):
    u = rng.standard_normal(20_000)
    output = ref.lag_matrix(u, 3) @ ref.THETA
    bits = output > 0
    assert not qz.is_effective(lags(u, 3), bits)
    bits[output.argmax()] = False
    assert qz.is_effective(lags(u, 3), bits)
