"""`fit_many` beside JAX's `vmap` and loops, and `Tracker` beside the batch fit."""

from functools import lru_cache

import numpy as np
import pytest

from scantid import lags
from scantid import quantized as qz

pytestmark = pytest.mark.filterwarnings("ignore::scantid.FitWarning")
RECORDS, ROWS, TAPS, THRESHOLD = 2000, 1000, 8, 0.5


def stated(flips):
    return qz.Comparator("above", THRESHOLD, 1.0, flips)


def responses(rng, count, taps):
    """Outputs of about 1.5 times the noise."""
    return 1.5 * rng.standard_normal((count, taps)) / np.sqrt(taps)


@lru_cache(2)
def records(flips):
    rng = np.random.default_rng(0)
    terms = [lags(u, TAPS, initial="zero") for u in rng.standard_normal((RECORDS, ROWS))]
    pairs = zip(terms, responses(rng, RECORDS, TAPS), strict=True)
    bits = np.array([qz.simulate(*pair, stated(flips), rng=rng) for pair in pairs])
    return terms, np.array([np.asarray(each) for each in terms]), bits


def jax_vmap(matrices, bits, flips):
    """A jitted loop of Newton's method, or with flips of Fisher's scoring, on data in place."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def one(rows, signs):
        def step(state):
            theta, _, count = state
            t = signs * (rows @ theta - THRESHOLD)
            chance = flips + (1 - 2 * flips) * jax.scipy.special.ndtr(t)
            hazard = (1 - 2 * flips) * jnp.exp(-t * t / 2) / jnp.sqrt(2 * jnp.pi) / chance
            bends = hazard**2 * chance / (1 - chance) if flips else hazard * (hazard + t)
            change = jnp.linalg.solve((rows.T * bends) @ rows, (signs * hazard) @ rows)
            return theta + change, jnp.abs(change).max(), count + 1

        def goes_on(state):  # what Newton's last step leaves is its square
            return (state[1] > 1e-4) & (state[2] < 30)

        return jax.lax.while_loop(goes_on, step, (jnp.zeros(TAPS), 1.0, 0))[0]

    every, given = jax.jit(jax.vmap(one)), (jnp.asarray(matrices), jnp.asarray(2.0 * bits - 1))
    return lambda: np.asarray(every(*given))


def statsmodels_loop(matrices, bits):
    from statsmodels.api import Probit

    offset = np.full(ROWS, -THRESHOLD)
    fits = [Probit(y, x, offset=offset).fit(disp=0) for x, y in zip(matrices, bits, strict=True)]
    assert all(np.isfinite(fit.bse).all() for fit in fits)
    return np.array([fit.params for fit in fits])


@pytest.mark.parametrize(
    "who", ["lags", "matrices", "one worker", "JAX", "statsmodels", "fit", "unknown"]
)
@pytest.mark.parametrize("flips", [0.0, 0.05])
def test_many_short_records(measure, flips, who):
    """The error is the largest difference from `fit_many`'s taps."""
    (terms, matrices, bits), sensor = records(flips), stated(flips)
    group, some = f"{RECORDS:,} records of {ROWS:,} by {TAPS}, flips {flips}", RECORDS // 5
    if who == ("statsmodels" if flips else "unknown"):
        pytest.skip("statsmodels has no flips, and the unknown sensor has some")
    ours = qz.fit_many(terms, bits, sensor).theta

    def error(theta):
        return np.abs(theta - ours[: len(theta)]).max()

    def loop():
        return np.array([qz.fit(terms[k], bits[k], sensor).theta for k in range(some)])

    if who == "lags":
        measure(group, "fit_many, a list of lags", lambda: qz.fit_many(terms, bits, sensor))
    elif who == "matrices":
        measure(
            group, "fit_many, one array", lambda: qz.fit_many(matrices, bits, sensor).theta, error
        )
    elif who == "one worker":
        measure(group, "the list, one worker", lambda: qz.fit_many(terms, bits, sensor, workers=1))
    elif who == "unknown":
        measure(
            group,
            "the list, sensor unknown",
            lambda: qz.fit_many(terms, bits, qz.Comparator("above")),
        )
    elif who == "JAX":
        measure(group, "JAX's vmap", jax_vmap(matrices, bits, flips), error)
    elif who == "statsmodels":
        labels = bits[:some].astype(float)
        measure(
            group,
            "a loop of statsmodels",
            lambda: statsmodels_loop(matrices[:some], labels),
            error,
            5,
        )
    else:
        measure(group, "a loop of fit", loop, error, 5)


@lru_cache(1)
def outputs():
    rng = np.random.default_rng(1)
    term = lags(rng.standard_normal(100_000), 16)
    return term, np.array(
        [qz.simulate(term, each, stated(0.0), rng=rng) for each in responses(rng, 256, 16)]
    )


@pytest.mark.parametrize("who", ["fit_many", "one worker", "a loop of fit"])
def test_many_outputs_of_one_input(measure, who):
    (term, bits), sensor, group = outputs(), stated(0.0), "256 outputs, N = 100,000, 16 taps"
    if who == "a loop of fit":
        measure(group, who, lambda: [qz.fit(term, each, sensor) for each in bits])
    else:
        workers = 1 if who == "one worker" else None
        measure(group, who, lambda: qz.fit_many(term, bits, sensor, workers=workers))


STREAMS = {
    "pieces of 10,000": (10_000, None, False),
    "the same, memory 100,000": (10_000, 1e5, False),
    "the same, fit read after each": (10_000, None, True),
    "pieces of 100": (100, None, False),
}


@pytest.mark.parametrize("who", ["batch", *STREAMS])
def test_many_pieces_of_a_stream(measure, who):
    """The error is the largest difference from the batch fit, in its standard errors."""
    rng, sensor, group = np.random.default_rng(2), stated(0.05), "Tracker, N = 2,000,000, 16 taps"
    u = rng.standard_normal(2_000_000)
    bits = qz.simulate(lags(u, 16), responses(rng, 1, 16)[0], sensor, rng=rng)
    if who == "batch":
        measure(group, "the batch fit", lambda: qz.fit(lags(u, 16), bits, sensor))
        return
    batch, (size, memory, is_read) = qz.fit(lags(u, 16), bits, sensor), STREAMS[who]

    def follow():
        tracker = qz.Tracker(sensor, 16, memory=memory)
        for k in range(0, len(u), size):
            tracker.update(u[k : k + size], bits[k : k + size])
            assert not is_read or tracker.fit
        return tracker.fit

    measure(group, who, follow, lambda fit: np.abs((fit.theta - batch.theta) / batch.stderr).max())
