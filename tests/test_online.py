"""Learning from a stream."""

import numpy as np
import pytest
from pytest import approx

import examples
import leanhmm as lh

TRUTH = examples.levels([0, 1, 2], std=0.4, stay=0.9)
ROUGH = examples.levels([0.3, 0.8, 1.6], std=0.7, stay=0.5)


def learned(y, **options):
    learner = lh.OnlineLearner(**options)
    learner.update(y)
    return learner.model


def assert_close(model, other, atol):
    np.testing.assert_allclose(model.transition.toarray(), other.transition.toarray(), atol=atol)
    for name, values in model.emission.parameters.items():
        np.testing.assert_allclose(values, other.emission.parameters[name], atol=atol, rtol=atol)


@pytest.mark.parametrize("options", [{"n_states": 3, "warm_up": 4000}, {"start": ROUGH}])
def test_one_pass_comes_close_to_the_batch_fit(options):
    y = lh.sample(TRUTH, 200_000, seed=0)[1]
    assert_close(learned(y, **options), lh.fit(y, start=TRUTH).model, 0.004)


@pytest.mark.parametrize("family", examples.FAMILIES)
def test_the_search_for_a_start_does_not_depend_on_chunks_or_the_future(family):
    emission = {"gaussian": lh.Gaussian([0, 1], 0.4), "poisson": lh.Poisson([1, 8])}
    truth = lh.HMM([[0.95, 0.05], [0.1, 0.9]], emission.get(family, lh.Categorical([[0.9, 0.1, 0], [0.1, 0.3, 0.6]])))
    y = lh.sample(truth, 6000, seed=0)[1]
    whole, pieces, early = (lh.OnlineLearner(2, family, warm_up=512) for _ in range(3))
    expected = whole.update(y)
    assert np.all(expected[:128] == 0.5)
    np.testing.assert_allclose(np.vstack([*map(pieces.update, examples.chunks(y))]), expected, atol=1e-7)
    np.testing.assert_allclose(early.update(y[:700]), expected[:700], atol=1e-7)
    assert whole.settled
    assert_close(pieces.model, whole.model, 1e-7)
    assert_close(whole.model, truth, 0.06)


def test_a_bad_value_leaves_the_learner_as_it_was():
    y = lh.sample(TRUTH, 5000, seed=0)[1]
    learner = lh.OnlineLearner(start=ROUGH)
    learner.update(y[:1000])
    with pytest.raises(lh.InputError, match="index 5000"):
        learner.update(np.append(y[1000:], np.inf))
    learner.update(y[1000:])
    assert_close(learner.model, learned(y, start=ROUGH), 1e-9)


def test_a_short_stream_can_be_settled():
    learner = lh.OnlineLearner(2)
    learner.update([-1.0, 1.0] * 20 + [9.0, 11.0] * 20)
    learner.settle()
    assert learner.model.emission.means == approx([0, 10], abs=0.01)
