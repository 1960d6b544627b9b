"""Markov chains, against dense linear algebra and closed forms."""

import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from pytest import approx

import examples
import leanhmm as lh

MATRIX = examples.matrix("banded", 6, np.random.default_rng(0))
GENERATOR = 4 * (MATRIX - np.eye(6))


def walk(n, up=0.5):
    """The gambler's ruin."""
    matrix = scipy.sparse.diags_array([np.r_[np.full(n - 2, 1 - up), 0], np.r_[0, np.full(n - 2, up)]], offsets=[-1, 1])
    return lh.MarkovChain.from_counts(matrix, {"won": np.arange(n) == n - 1})


@pytest.mark.parametrize("time", [0, 1, 9, 5000, 10**12])
def test_the_law_after_a_time(time):
    discrete, continuous = lh.MarkovChain(MATRIX), lh.MarkovChain.from_rates(GENERATOR)
    assert discrete.distribution(time, 2) == approx(np.linalg.matrix_power(MATRIX, min(time, 9000))[2], abs=1e-10)
    assert continuous.distribution(time / 3, 2) == approx(
        scipy.linalg.expm(GENERATOR * min(time / 3, 9e3))[2], abs=1e-10
    )
    assert discrete.stationary() == approx(continuous.stationary()) == discrete.distribution(10**6, 0)


@pytest.mark.parametrize("n", [10, 3000])
def test_reaching_a_label(n):
    assert walk(n).reach_probabilities("won") == approx(np.arange(n) / (n - 1), rel=1e-7)
    ratio = 0.52 / 0.48
    assert walk(n, 0.48).reach_probability("won", start=1) == approx(
        (ratio - 1) / (ratio ** (n - 1) - 1), rel=1e-7, abs=0
    )


def test_rare_exits_from_a_cycle_keep_their_digits():
    matrix = [[0, 1 - 1e-15, 1e-15, 0], [1 - 3e-15, 0, 0, 3e-15], [0, 0, 1, 0], [0, 0, 0, 1]]
    assert lh.MarkovChain(matrix, {"init": [1, 0, 0, 0], "a": [0, 0, 1, 0]}).reach_probability("a") == approx(0.25)
    failing = lh.MarkovChain.from_rates([[0, 2e-20], [5, 0]], {"init": [1, 0], "down": [0, 1]})
    assert failing.reach_probability("down", within=1.5) == approx(3e-20, rel=1e-9, abs=0)


def test_timescales():
    assert lh.MarkovChain([[0.9, 0.1], [0.2, 0.8]], lag=5).timescales() == approx([-5 / np.log(0.7)])
    assert lh.MarkovChain.from_rates([[0, 2], [6, 0]]).timescales() == approx([1 / 8])
    assert lh.MarkovChain(np.eye(2)).timescales() == [np.inf]
    n = 2000
    line = lh.MarkovChain.from_rates(scipy.sparse.diags_array([np.ones(n - 1)] * 2, offsets=[-1, 1]))
    assert line.timescales(2) == approx(1 / (2 - 2 * np.cos(np.pi * np.array([1, 2]) / n)))


def test_estimation_from_trajectories():
    chain = lh.MarkovChain.from_trajectories([np.array([0, 1, 1, 0, 0]), np.array([1, 1, 2])], lag=2)
    assert chain.transition.toarray() == approx(np.array([[0, 1, 0], [2 / 3, 0, 1 / 3], [0, 0, 1]]))
    assert chain.lag == 2
    assert pickle.loads(pickle.dumps(chain)) == chain


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lh.MarkovChain([[0.5, 0.5]]), "square"),
        (lambda: lh.MarkovChain(GENERATOR), "at least 0"),
        (lambda: lh.MarkovChain.from_rates(MATRIX), "must sum to 0"),
        (lambda: lh.MarkovChain(np.eye(2), {"a": [0, 2]}), "true or false"),
        (lambda: lh.MarkovChain(np.eye(2), {"a": [1]}), "each of the 2 states"),
        (lambda: lh.MarkovChain(np.eye(2)).distribution(1), "give start="),
        (lambda: lh.MarkovChain(np.eye(2)).distribution(1, 2), "state from 0 to 1"),
        (lambda: lh.MarkovChain(np.eye(2)).reach_probabilities("a"), "no label 'a'"),
        (lambda: lh.MarkovChain(np.eye(2)).stationary(), "no unique"),
        (lambda: lh.MarkovChain.from_trajectories([0, -1]), r"trajectory 0\[1\]"),
        (lambda: lh.MarkovChain.from_trajectories([0, 1], lag=2), "lag is 2"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(lh.InputError, match=message):
        call()
