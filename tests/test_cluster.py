"""Dask arrays, on a cluster of two worker processes."""

import os
import threading
import tracemalloc
from unittest import mock

import dask.array as da
import numpy as np
import pytest
from dask.distributed import Client
from numpy.testing import assert_allclose

from scantid import blind, cumulants, lags
from scantid import quantized as qz
from scantid._engine.cluster import Cluster

SENSOR = qz.Comparator("below", 0.5, 1.0, 0.1)
CHUNK, CHUNKS = 2_000_000, 12


@pytest.fixture(scope="module")
def client():
    with (
        mock.patch.dict(os.environ),
        Client(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as client,
    ):
        yield client


def made_on_the_workers():
    u = da.random.default_rng(0).standard_normal(CHUNK * CHUNKS, chunks=CHUNK)
    return u, u.map_blocks(
        lambda x: qz.simulate(lags(x, 2), [1, -0.5], SENSOR, rng=1), dtype=np.uint8
    )


def traffic(client):
    """Bytes that the workers have sent to this process, and to anyone."""
    logs = client.run(lambda dask_worker: list(dask_worker.transfer_outgoing_log)).values()
    sent = [(entry["who"], entry["total"]) for log in logs for entry in log]
    return np.array([sum(size for who, size in sent if not who), sum(size for _, size in sent)])


def test_the_record_stays_where_it_is(client):
    u, bits = client.persist(made_on_the_workers())
    u.sum().compute(), bits.sum().compute()
    client.run(lambda: qz.fit([1, -1, 1], [1, 1, 0], SENSOR, prior=qz.Ridge(1)))  # late imports
    client.run(tracemalloc.start)
    before = traffic(client)
    fit, found = qz.fit(lags(u, 2), bits, SENSOR), cumulants.estimate(u, 4, 3)
    to_us, in_all = traffic(client) - before
    peaks = client.run(lambda: (tracemalloc.get_traced_memory()[1], tracemalloc.stop())[0])
    assert 0 < to_us <= in_all < 0.02 * u.nbytes  # one chunk would be four times that
    assert max(peaks.values()) < 0.5 * u.nbytes / CHUNKS
    u, bits = u.compute(), bits.compute()
    assert_allclose(fit.theta, qz.fit(lags(u, 2), bits, SENSOR).theta, atol=2e-6)
    assert_allclose(found.values, cumulants.estimate(u, 4, 3).values, atol=1e-12)


def test_a_worker_that_dies_in_mid_fit_changes_nothing(client, monkeypatch):
    u, bits = client.persist(made_on_the_workers())
    expected, pids = qz.fit(lags(u, 2), bits, SENSOR), client.run(os.getpid)
    calls, killer, send = [], threading.Timer(0.005, os.kill, [min(pids.values()), 9]), Cluster.run

    def killing(self, job, blocks, *rest):
        calls.append(len(blocks))
        if len(calls) == 5:
            killer.start()
        return send(self, job, blocks, *rest)

    monkeypatch.setattr(Cluster, "run", killing)
    fit = qz.fit(lags(u, 2), bits, SENSOR)
    killer.join()
    client.wait_for_workers(2)
    assert min(pids.values()) not in client.run(os.getpid).values()
    assert fit.theta.tolist() == expected.theta.tolist()


@pytest.mark.parametrize("chunks", [7001, ((1, 0, 29_999, 3, 29_997), 1)])
def test_any_chunking_gives_the_same_answers(rng, chunks):
    u = rng.normal(size=(60_000, 2)).astype(">f4")
    bits, spread = (
        qz.simulate(lags(u, 3), rng.normal(size=6), SENSOR, rng=rng),
        da.from_array(u, chunks),
    )
    for readings in (bits, da.from_array(bits, 25_000)):
        fit = qz.fit(lags(spread, 3, delay=0), readings, SENSOR)
        assert_allclose(fit.theta, qz.fit(lags(u, 3), bits, SENSOR).theta, atol=2e-6)
    assert_allclose(fit.predict_proba(lags(spread, 3)), fit.predict_proba(lags(u, 3)))
    for options in ({}, {"segment": 500, "overlap": 0.3}):
        assert_allclose(
            cumulants.estimate(spread[:, 0], 3, 4, **options).values,
            cumulants.estimate(u[:, 0], 3, 4, **options).values,
            atol=1e-12,
        )
    u[41_234, 1] = np.inf
    with pytest.raises(ValueError, match="row 41234"):
        qz.fit(lags(da.from_array(u, chunks), 3), bits, SENSOR)


def test_blind_methods_take_a_dask_array(client, rng):
    source = blind.pam(4)
    sent = rng.choice(source.levels, 60_000)
    received = np.convolve(sent, [1, 0.4])[:60_000] + rng.normal(0, 0.1, 60_000)
    spread = da.from_array(received, 17_000)
    fit = blind.identify(spread, source, blind.Linear(2))
    assert_allclose(fit.loglik, blind.identify(received, source, blind.Linear(2)).loglik, rtol=1e-6)
    for found in (fit.equalize(spread), blind.equalize(spread, source)):
        assert blind.error_rate(found.symbols, sent, source) < 1e-4


def test_a_masked_dask_array_loses_the_masked_rows(rng):
    u = np.ma.masked_array(rng.normal(size=5000), rng.random(5000) < 0.02)
    bits = qz.simulate(lags(u.data, 2), [1, 0.5], SENSOR, rng=rng)
    u.data[u.mask] = -999
    expected = qz.fit(lags(u.filled(np.nan), 2), bits, SENSOR).theta
    assert_allclose(
        qz.fit(lags(da.from_array(u, 1000), 2), bits, SENSOR).theta, expected, atol=1e-6
    )
