"""Fitting on a real cluster of worker processes, on loopback."""

import logging
import os
import signal

import dask.array
import dask.bag
import numpy as np
import pytest
from distributed import Client, LocalCluster
from pytest import approx

import examples
import leanhmm as lh
from leanhmm.inference.remote import RemotePieces

pytestmark = pytest.mark.filterwarnings("default")  # A cluster warns of much that is not ours.


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


def assert_same(remote, local):
    assert remote.log_likelihood == approx(local.log_likelihood, rel=1e-11)
    np.testing.assert_allclose(remote.model.transition.toarray(), local.model.transition.toarray(), atol=1e-9)
    for name, values in local.model.emission.parameters.items():
        np.testing.assert_allclose(remote.model.emission.parameters[name], values, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "family"),
    [("sticky", "bernoulli"), ("left-to-right", "gaussian"), ("identity", "poisson"), ("rare", "gaussian")],
)
def test_a_chunked_array_and_a_bag_equal_the_local_result(kind, family):
    model = examples.model(kind, family, n=4, seed=1)
    y = examples.rough_data(model, 12_000, seed=0)
    sequences = [examples.rough_data(model, length, length) for length in (500, 1, 3000, 70)]
    chunked = dask.array.from_array(y, ((5000, 1, 0, 4000, 2999), *y.shape[1:]))
    for remote, local in (chunked, y), (dask.bag.from_sequence(sequences, npartitions=3), sequences):
        assert lh.log_likelihood(model, remote) == approx(lh.log_likelihood(model, local), rel=1e-11)
        assert_same(*(lh.fit(each, start=model, max_iter=2, tol=0) for each in (remote, local)))


def test_no_start_and_errors_in_the_users_terms():
    y = lh.sample(examples.levels([0, 1]), 300_000, seed=0)[1]
    assert_same(lh.fit(dask.array.from_array(y, 70_000), 2), lh.fit(y, 2))
    y[209_990] = np.inf
    with pytest.raises(lh.InputError, match="index 209990"):
        lh.fit(dask.array.from_array(y, 70_000), start=examples.levels([0, 1]))


def test_workers_read_the_files(run, client):
    for seed in range(3):
        np.savetxt(f"{seed}.csv", lh.sample(examples.levels([0, 1]), 2000, seed)[1])
    run("fit", "0.csv", "1.csv", "2.csv", "-n", 2, "-o", "local.json")
    run("fit", "0.csv", "1.csv", "2.csv", "-n", 2, "--scheduler", client.scheduler.address, "-o", "remote.json")
    assert lh.load("remote.json").emission.means == approx(lh.load("local.json").emission.means, abs=1e-9)


def test_a_worker_is_killed_half_way(client, monkeypatch):
    y, start = lh.sample(examples.levels([0, 1]), 40_000, seed=0)[1], examples.levels([0.3, 0.6])
    calls, original = [], RemotePieces.expect

    def expect(self, model):
        calls.append(model)
        if len(calls) == 3:
            os.kill(min(client.run(os.getpid).values()), getattr(signal, "SIGKILL", signal.SIGTERM))
        return original(self, model)

    monkeypatch.setattr(RemotePieces, "expect", expect)
    assert_same(*(lh.fit(each, start=start, max_iter=5, tol=0) for each in (dask.array.from_array(y, 5000), y)))
    assert len(calls) == 5
