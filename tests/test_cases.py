"""Small inputs on which other libraries have gone wrong. The values come from enumeration or closed form."""

import numpy as np
import pytest
from pytest import approx

import leanhmm as lh

CHAIN = [[0.9, 0.1], [0.2, 0.8]]
M = lh.HMM(CHAIN, lh.Categorical([[0.8, 0.2], [0.3, 0.7]]), [0.5, 0.5])
S = np.array([-1.0, 1.0] * 50 + [9.0, 11.0] * 50)


def test_the_filter_does_not_use_the_future():
    expected = [0.2727272727, 0.1333333333, 0.4561797753, 0.7165112452, 0.8408710511]
    assert lh.filter(M, [0, 0, 1, 1, 1])[:, 1] == approx(expected, abs=1e-10)
    assert lh.filter(M, [0, 0, 1, 1, 1, 0, 0])[:5, 1] == approx(expected, abs=1e-10)
    assert lh.log_likelihood(M, [0, 0, 1, 1, 1]) == approx(-3.8208084741, abs=1e-10)


def test_forecast():
    forecast = lh.forecast(M, [0, 0, 1, 1, 1], steps=2)
    assert forecast.states[0] == approx([0.3113902642, 0.6886097358], abs=1e-10)
    assert forecast.observations[0] == approx([0.4556951321, 0.5443048679], abs=1e-10)
    assert forecast.states[1] == approx([0.4179731849, 0.5820268151], abs=1e-10)


def test_time_passes_at_a_missing_value():
    assert np.exp(lh.log_likelihood(M, [0, np.nan, 1])) == approx(0.1935)
    assert lh.filter(M, [0, np.nan, 1])[-1] == approx([0.3958656331, 0.6041343669], abs=1e-10)


def test_a_state_seen_only_at_the_end_keeps_its_row():
    matrix = [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]]
    fit = lh.fit([0, 0, 1, 1, 2], start=lh.HMM(matrix, lh.Categorical(np.eye(3)), [1, 0, 0]))
    np.testing.assert_allclose(fit.model.transition.toarray(), matrix, rtol=1e-12)
    assert fit.log_likelihood == approx(np.log(1 / 16))


@pytest.mark.parametrize("seed", range(10))
def test_every_seed_finds_the_good_optimum_in_order(seed):
    fit = lh.fit(S, 2, seed=seed)
    assert fit.model.emission.means == approx([0, 10], abs=1e-6)
    assert fit.model.emission.stds == approx([1, 1], abs=1e-6)
    assert fit.log_likelihood == approx(-289.39, abs=0.005)


def test_running_out_of_iterations_is_not_convergence():
    fit = lh.fit(S, start=lh.HMM(CHAIN, lh.Gaussian([4, 6], 5)), max_iter=2)
    assert not fit.converged
    assert "max_iter=2" in fit.reason


def test_a_state_that_underflowed_can_still_win():
    model = lh.HMM([[0.9, 0.1], [0, 1]], lh.Gaussian([0, 50], 1), [1, 0])
    assert lh.log_likelihood(model, [0, 50, 0, 0]) == approx(-1253.9918356798, abs=1e-9)
    assert lh.smooth(model, [0, 50, 0, 0])[:, 0] == approx(1)
    slow = lh.HMM(np.eye(2), lh.Gaussian([0, 1], 1), [0.5, 0.5])
    assert lh.log_likelihood(slow, np.repeat([0, 1], [2000, 4000])) == approx(-6514.3, abs=0.05)


def test_an_outlier_that_underflows_every_state():
    model = lh.HMM(CHAIN, lh.Gaussian([0, 3], 1), [0.5, 0.5])
    assert lh.log_likelihood(model, [0, 100, 3]) == approx(-4710.3877757522, abs=1e-9)


@pytest.mark.parametrize("function", [lh.viterbi, lh.smooth, lh.filter, lh.decode, lh.forecast])
def test_impossible_data_is_not_decoded(function):
    model = lh.HMM([[0.5, 0.5], [0, 1]], lh.Categorical(np.eye(2)), [1, 0])
    assert lh.log_likelihood(model, [0, 1, 0]) == -np.inf
    with pytest.raises(lh.ImpossibleDataError, match="index 2"):
        function(model, [0, 1, 0])


def test_an_unseen_symbol_is_named():
    model = lh.fit([0, 1, 1, 0, 1, 0, 0, 1], 2, "categorical").model
    with pytest.raises(lh.InputError, match="value 2 at index 1"):
        lh.log_likelihood(model, [0, 2])


def test_two_sequences_are_not_joined():
    assert sum(lh.log_likelihood(M, [np.array([0, 0]), np.array([1, 1])])) == approx(-2.4698210124, abs=1e-10)
    with pytest.raises(lh.InputError, match="ambiguous"):
        lh.log_likelihood(M, np.array([[0, 0], [1, 1]]))
