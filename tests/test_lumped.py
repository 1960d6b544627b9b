"""Inference with lumped models, against enumeration of block paths."""

import numpy as np
import pytest
from pytest import approx

import examples
import leanhmm as lh
from reference import Reference, enumerate_paths

BLOCKS = np.array([1, 0, 1, 2, 0])


def lumped_and_unfolded(family, sparse, kind="dense"):
    """A lumped model, and the plain model in which each state has its block's average row."""
    model = examples.model(kind, family, n=5, seed=8, sparse=sparse)
    matrix = model.transition.toarray()
    weights = (np.arange(3)[:, None] == BLOCKS) * lh.HMM(matrix, model.emission).initial
    rows = (weights / weights.sum(axis=1, keepdims=True)) @ matrix
    return lh.reduce(model, partition=BLOCKS).model, lh.HMM(rows[BLOCKS], model.emission, model.initial)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("family", examples.FAMILIES)
def test_results_are_those_of_the_block_paths(family, sparse):
    small, unfolded = lumped_and_unfolded(family, sparse)
    assert small.n_states == 3
    np.testing.assert_allclose(small.transition.toarray()[BLOCKS], unfolded.transition.toarray() @ np.eye(3)[BLOCKS])
    for seed in range(5):
        y = lh.sample(unfolded, 5, seed=seed)[1]
        paths, joint = enumerate_paths(unfolded.initial, unfolded.transition.toarray(), unfolded.emission, y)
        block_paths, index = np.unique(BLOCKS[paths], axis=0, return_inverse=True)
        mass = np.bincount(index.ravel(), joint)
        assert lh.log_likelihood(small, y) == approx(np.log(mass.sum()))
        assert np.array_equal(lh.viterbi(small, y), block_paths[mass.argmax()])
        expected = np.tensordot(mass / mass.sum(), np.eye(3)[block_paths], 1)
        np.testing.assert_allclose(lh.smooth(small, y), expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["dense", "banded", "rare"])
def test_long_rough_data(kind):
    small, unfolded = lumped_and_unfolded("gaussian", False, kind)
    y = examples.rough_data(unfolded, 4000, seed=3)
    reference, gather = Reference(unfolded, y), np.eye(3)[BLOCKS]
    assert lh.log_likelihood(small, y) == approx(reference.log_likelihood, rel=1e-10)
    np.testing.assert_allclose(lh.smooth(small, y), reference.smoothed @ gather, atol=1e-8)
    live = np.vstack([*map(lh.Filter(small).update, examples.chunks(y))])
    np.testing.assert_allclose(live, reference.filtered @ gather, atol=1e-8)
    assert lh.forecast(small, y, 2).states == approx(lh.forecast(unfolded, y, 2).states @ gather)
    assert np.all(np.diff(lh.fit(y, start=small, max_iter=5, tol=0).history) > -1e-6)


def test_viterbi_in_lanes_equals_viterbi_in_one(monkeypatch):
    small, unfolded = lumped_and_unfolded("gaussian", False)
    y = lh.sample(unfolded, 5000, seed=0)[1]
    in_lanes = lh.viterbi(small, y)
    monkeypatch.setattr("leanhmm.inference.bands._SHORTEST_LANE", 10**6)
    assert np.array_equal(lh.viterbi(small, y), in_lanes)


def test_the_likeliest_block_path_is_not_the_projected_state_path():
    model = lh.HMM([[0.3, 0.3, 0.4]] * 3, lh.Categorical([[0.6, 0.4], [0.6, 0.4], [0.5, 0.5]]))
    small = lh.reduce(model, partition=[0, 0, 1]).model
    assert small.emission.n_states == 2
    assert lh.viterbi(model, [0, 0]).tolist() == [2, 2]
    assert lh.viterbi(small, [0, 0]).tolist() == [0, 0]
