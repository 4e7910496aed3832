import pickle

import numpy as np
import pytest
import quantized_reference as ref

from scantid import NoFiniteEstimateError, NotIdentifiableError, lags
from scantid import quantized as qz

STATED = qz.Comparator("above", 0.5, 1, 0.1)
U, MATRIX, BITS = ref.record(np.random.default_rng(0), STATED, 300)


def spoilt(array, value):
    array = array.astype(float)
    array[17] = value
    return array


def fit(regressors=MATRIX, readings=BITS, sensor=STATED, **options):
    return qz.fit(regressors, readings, sensor, **options)


VALUES = {
    "one_means must be 'below' or 'above'": lambda: qz.Comparator("high"),
    "noise must be 'normal' or 'logistic'": lambda: qz.Comparator("above", noise="cauchy"),
    "threshold must be finite; row 1": lambda: qz.Comparator("above", [0, np.inf]),
    "noise_scale must be positive": lambda: qz.Comparator("above", 0, 0),
    "hysteresis is a width": lambda: qz.Comparator("above", hysteresis=-1),
    "offset must be finite": lambda: qz.Quantizer([0], offset=np.inf),
    "cov must be 'auto' or": lambda: fit(cov="robust"),
    "8 rows are too few": lambda: fit(U[:8], BITS[:8], prior=qz.Ridge(1), cov="sandwich"),
    "it has 300 samples, and a row needs 301": lambda: fit(lags(U, 1, delay=-300)),
    "flips is a chance": lambda: qz.Comparator("above", flips=1.2),
    "row 1 is -0.1": lambda: qz.Comparator("above", flips=[0, -0.1]),
    "flips=0.5 every reading is equally likely": lambda: qz.Comparator("above", flips=0.5),
    "flips=0.75 every reading is equally likely": lambda: qz.Quantizer([0, 1, 2], flips=0.75),
    "rates add up to 1": lambda: qz.Asymmetric(0.3, 0.7),
    "flips.b must be at least 0": lambda: qz.NearThreshold(0.1, -1),
    "the curve is 2": lambda: qz.FlipCurve(lambda x: 2),
    "edges is empty": lambda: qz.Quantizer([]),
    "edges must increase": lambda: qz.Quantizer([0, 1, 1]),
    "box from .* is empty": lambda: qz.Box(1, 0),
    "radius must be positive": lambda: qz.Ball(0),
    "scale must be positive": lambda: qz.Ridge(-1),
    "Box.lower has 2 entries for 3 taps": lambda: fit(within=qz.Box([0, 0], 1)),
    "Ball.center has 2 entries for 3 taps": lambda: fit(within=qz.Ball(1, [0, 0])),
    "299 readings for 300 rows": lambda: fit(readings=BITS[1:]),
    "2 weights for 300 rows": lambda: fit(weights=[1, 1]),
    "threshold has 2 entries for 300 rows": lambda: fit(sensor=qz.Comparator("above", [0, 1])),
    "regressors hold inf in row 17": lambda: fit(spoilt(MATRIX, np.inf)),
    "readings must be 0 and 1.*row 17 is 2": lambda: fit(readings=spoilt(BITS, 2)),
    "row 17 is 0.5": lambda: fit(readings=spoilt(BITS, 0.5)),
    "codes 0 to 2.*row 17 is 3": lambda: fit(MATRIX, spoilt(BITS, 3), qz.Quantizer([0, 1])),
    r"both -1 \(row 17\) and 0": lambda: fit(readings=spoilt(BITS, -1)),
    "not negative; row 17 is -1": lambda: fit(weights=spoilt(BITS, -1)),
    "not negative; row 17 is nan": lambda: fit(weights=spoilt(BITS, np.nan)),
    "no usable row: each has a NaN": lambda: fit(readings=BITS * np.nan),
    "it has 2 samples, and a row needs 3": lambda: fit(lags(U[:2], 3), BITS[:2]),
    "too large to add up": lambda: fit(MATRIX * 1e200),
    "method must be 'newton' or 'em'": lambda: fit(method="bfgs"),
    "start needs 3 entries": lambda: fit(start=[0]),
    "tol must be positive": lambda: fit(tol=0),
    "max_iter must be at least 1": lambda: fit(max_iter=0),
    "workers must be at least 1": lambda: fit(workers=0),
    "max_taps must be at least 1": lambda: qz.select_taps(U, BITS, STATED, 0),
    "fully stated sensor; state flips": lambda: fit(
        sensor=qz.Comparator("above", 0, 1), method="em"
    ),
    "simulate needs a fully stated": lambda: qz.simulate(U, [1], qz.Comparator("above")),
    "state threshold, noise_scale, flips": lambda: qz.Likelihood(U, BITS, qz.Comparator("above")),
    "theta must be finite": lambda: qz.Likelihood(U, BITS, STATED).value([np.nan]),
}
TYPES = {
    "use flips=FlipCurve": lambda: qz.Comparator("above", flips=ref.curve),
    "sensor must be a Comparator or a Quantizer": lambda: fit(sensor="above"),
    "within must be a Box or a Ball": lambda: fit(within=(-1, 1)),
    "prior must be Ridge": lambda: fit(prior=qz.SmoothDecay),
    "Complex regressors go with complex readings": lambda: fit(MATRIX * 1j),
    "readings must hold numbers": lambda: fit(readings=["on"] * 300),
}


@pytest.mark.parametrize("message", VALUES)
def test_a_bad_value_is_named(message):
    with pytest.raises(ValueError, match=message):
        VALUES[message]()


@pytest.mark.parametrize("message", TYPES)
def test_a_bad_type_is_named(message):
    with pytest.raises(TypeError, match=message):
        TYPES[message]()


def test_a_sinusoid_excites_two_taps_unless_there_is_a_prior():
    regressors = lags(np.sin(0.7 * np.arange(300)), 5)
    with pytest.raises(NotIdentifiableError, match="only 2 of 5 taps"):
        fit(regressors)
    bits = qz.simulate(regressors, [1, 0.5, 0, 0, 0], STATED, rng=0)
    assert fit(regressors, bits, prior=qz.Ridge(1)).trusted


def test_a_constant_column_clashes_with_an_unknown_threshold():
    with pytest.raises(NotIdentifiableError, match="only 1 of 2 taps beside the threshold"):
        fit(np.column_stack([U, np.ones(300)]), sensor=qz.Comparator("above", flips=0))


def test_separated_bits_give_a_separating_direction_and_a_ball_cures_them():
    bits, sensor = MATRIX @ ref.THETA > 0, qz.Comparator("above", 0, 1, 0)
    with pytest.raises(NoFiniteEstimateError, match="separated") as caught:
        fit(MATRIX, bits, sensor)
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error) == str(caught.value)
    assert np.linalg.norm(error.direction) == pytest.approx(1)
    assert ((MATRIX @ error.direction > 0) == bits).all()
    assert np.linalg.norm(fit(MATRIX, bits, sensor, within=qz.Ball(3)).theta) == pytest.approx(3)


def test_effective_bits_have_no_finite_estimate_if_flips_explain_every_error():
    # One bit in twenty is wrong, and the sensor flips one in ten.
    u, bits = np.ones(100), np.arange(100) >= 5
    assert qz.is_effective(u, bits)
    with pytest.raises(NoFiniteEstimateError, match="flips explaining every error"):
        fit(u, bits)


def test_constant_readings_with_an_unknown_threshold_have_no_finite_estimate():
    with pytest.raises(NoFiniteEstimateError, match="sensor's own parameters") as caught:
        fit(MATRIX, np.ones(300), qz.Comparator("above", flips=0), prior=qz.Ridge(1))
    assert not caught.value.direction.any()


def test_errors_that_hardly_depend_on_the_input_cannot_tell_flips_from_noise():
    u, bits, weights = [1, 1, 2, 2], [1, 0, 1, 0], [16, 4, 15, 5]
    with pytest.raises(NotIdentifiableError, match="cannot tell flips from noise"):
        fit(u, bits, qz.Comparator("above", 0, 1), weights=weights)


@pytest.mark.parametrize(("noise_scale", "offset"), [(None, 0), (1, 0), (1, None)])
def test_the_wrong_polarity_names_one_means(rng, noise_scale, offset):
    _, matrix, bits = ref.record(rng, qz.Comparator("above", 1, 1, 0.1))
    with pytest.raises(ValueError, match="one_means is the wrong way round"):
        fit(matrix, bits, qz.Comparator("below", 1, noise_scale, 0.1, offset=offset))
