"""Approximate reduction."""

import numpy as np
import pytest

import examples
import leanhmm as lh


def test_states_with_the_same_future_are_merged_without_loss():
    blocks = np.array([0, 1, 0, 2, 1, 2, 0])
    rows = np.random.default_rng(0).dirichlet(np.ones(7), 3)
    reduction = lh.reduce(lh.HMM(rows[blocks], lh.Gaussian(np.arange(7), 0.5)), n_states=3)
    assert np.array_equal(reduction.partition, blocks)
    assert reduction.error < 1e-12


@pytest.mark.parametrize("kind", examples.CHAINS)
def test_every_size_gives_a_valid_model(kind):
    model = examples.model(kind, n=5)
    for size in 1, 3, 5:
        reduction = lh.reduce(model, size)
        assert reduction.model.n_states == size == len(set(reduction.partition))
        np.testing.assert_allclose(reduction.model.transition.toarray().sum(axis=1), 1)
        assert 0 <= reduction.error < np.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give"),
        ({"n_states": 4}, "only 3 states"),
        ({"n_states": 0}, "from 1"),
        ({"partition": [0, 1]}, "each of the 3 states"),
        ({"partition": [0, 2, 2]}, "block 1 of partition is empty"),
        ({"partition": [0, 0.5, 1]}, r"partition\[1\]"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(lh.InputError, match=message):
        lh.reduce(examples.model(), **options)
