"""Building and sampling models, and the errors for bad input."""

import pickle

import numpy as np
import pytest
import scipy.sparse

import examples
import leanhmm as lh

A, G = [[0.9, 0.1], [0.2, 0.8]], lh.Gaussian([0, 1], 1)
MODEL = lh.HMM(A, G)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lh.HMM([[0.9, 0.1], [0.2, 0.7]], G), "row 1 of transition sums to 0.9"),
        (lambda: lh.HMM([[1.1, -0.1], [0.2, 0.8]], G), r"transition\[0, 1\] is -0.1"),
        (lambda: lh.HMM(scipy.sparse.csr_array([[1.1, -0.1], [0, 1]]), G), r"transition\[0, 1\] is -0.1"),
        (lambda: lh.HMM(scipy.sparse.csr_array([[1.0, 0], [0, 0]]), G), "row 1 of transition sums to 0"),
        (lambda: lh.HMM([[np.inf, 0], [0, 1]], G), r"transition\[0, 0\] is inf"),
        (lambda: lh.HMM([[0.5, 0.5]], G), "square"),
        (lambda: lh.HMM([[1], [0.5, 0.5]], G), "rectangular"),
        (lambda: lh.HMM(np.eye(3), G), "3 states, but the emission has 2"),
        (lambda: lh.HMM(np.eye(2), G), "no unique stationary law"),
        (lambda: lh.HMM(A, G, [1, 0, 0]), "initial has 3"),
        (lambda: lh.HMM(A, [0, 1]), "emission must be"),
        (lambda: lh.Gaussian([0, 1], [1, 0]), r"stds\[1\] is 0"),
        (lambda: lh.Gaussian([0, np.nan], 1), r"means\[1\] is nan"),
        (lambda: lh.Poisson([-1]), r"rates\[0\] is -1"),
        (lambda: lh.Categorical([0.5, 0.5]), r"\(states, symbols\)"),
        (lambda: lh.smooth(MODEL, []), "empty"),
        (lambda: lh.smooth(MODEL, [np.ones(2), np.ones(0)]), "sequence 1 is empty"),
        (lambda: lh.smooth(MODEL, [0, np.inf]), "inf at index 1"),
        (lambda: lh.smooth(MODEL, ["a"]), "text"),
        (lambda: lh.viterbi(lh.HMM(A, lh.Poisson([1, 2])), [1, 2.5]), "2.5 at index 1"),
        (lambda: lh.viterbi(lh.fit([0, 1, 2.0], start=MODEL), [1]), r"pass its \.model"),
        (lambda: lh.sample(MODEL, 0), "length"),
        (lambda: lh.forecast(MODEL, [1], steps=0), "steps"),
        (lambda: lh.fit([1.0, 2.0]), "give n_states"),
        (lambda: lh.fit([1.0, 2.0], 3), "3 states need at least 3"),
        (lambda: lh.fit([np.nan] * 9, 2), "there are 0"),
        (lambda: lh.fit([1.0, -2.0], 2, "poisson"), "-2 at index 1"),
        (lambda: lh.fit([1.0, 2.0], 2, "normal"), "family"),
        (lambda: lh.fit([1.0, 2.0], start=MODEL, fixed=["mean"]), "fixed= takes"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(lh.InputError, match=message):
        call()


def test_models_are_immutable_values():
    matrix = np.array(A)
    model = lh.HMM(matrix, G)
    matrix[0] = 0.5
    model.transition.toarray()[0] = 0.5
    assert model == MODEL == pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match="read-only"):
        model.emission.means[0] = 5


@pytest.mark.parametrize("n", [2, 40, 2000])
@pytest.mark.parametrize("kind", ["banded", "scattered", "periodic"])
def test_the_default_start_is_stationary(kind, n):
    matrix = examples.matrix(kind, n, np.random.default_rng(n))
    law = lh.HMM(scipy.sparse.csr_array(matrix), lh.Poisson(np.ones(n))).initial
    np.testing.assert_allclose(law @ matrix, law, rtol=1e-8, atol=1e-14)


@pytest.mark.parametrize("family", examples.FAMILIES)
def test_samples_follow_the_model(family):
    model = examples.model("dense", family, seed=1)
    states, y = lh.sample(model, 200_000, seed=0)
    jumps = np.bincount(3 * states[:-1] + states[1:]).reshape(3, 3)
    np.testing.assert_allclose(jumps / jumps.sum(axis=1, keepdims=True), model.transition.toarray(), atol=0.01)
    values = np.eye(5)[y] if family == "categorical" else y
    means = [values[states == state].mean(axis=0) for state in range(3)]
    np.testing.assert_allclose(means, model.emission.moments()[0], atol=0.02, rtol=0.01)
    assert np.array_equal(y, lh.sample(model, 200_000, seed=0)[1])
