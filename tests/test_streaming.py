"""The streaming filter and forecasts."""

import pickle
import tracemalloc

import numpy as np
import pytest
from pytest import approx

import examples
import leanhmm as lh


@pytest.mark.parametrize("family", examples.FAMILIES)
@pytest.mark.parametrize("kind", examples.CHAINS)
def test_any_chunks_give_the_batch_filter(kind, family):
    model = examples.model(kind, family, n=5, seed=7)
    y = examples.rough_data(model, 3000, seed=1)
    live = lh.Filter(model)
    np.testing.assert_allclose(np.vstack([*map(live.update, examples.chunks(y))]), lh.filter(model, y), atol=1e-9)
    assert live.log_likelihood == approx(lh.log_likelihood(model, y), rel=1e-10)


def test_a_bad_chunk_leaves_the_filter_as_it_was():
    model = examples.levels([0, 1])
    live = lh.Filter(model)
    live.update([0.1, 0.9])
    with pytest.raises(lh.InputError, match="index 3"):
        live.update([0.5, np.inf])
    expected = lh.filter(model, [0.1, 0.9, 0.4])[-1]
    assert pickle.loads(pickle.dumps(live)).update(0.4)[0] == approx(expected)
    live.new_sequence()
    assert live.update([0.4]) == approx(lh.filter(model, [0.4]))


def test_a_forecast_is_the_filter_moved_on():
    model, y = examples.model("dense"), [0.3, 1.2, -0.4]
    forecast, means = lh.forecast(model, y, steps=4), model.emission.means
    law = lh.filter(model, y)[-1] @ np.linalg.matrix_power(model.transition.toarray(), 4)
    assert forecast.states[3] == approx(law)
    assert forecast.observations[3] == approx(law @ means)
    assert forecast.stds[3] ** 2 == approx(law @ (means**2 + model.emission.stds**2) - (law @ means) ** 2)
    gained = lh.log_likelihood(model, [*y, 0.7]) - lh.log_likelihood(model, y)
    assert forecast.density([0.7])[0, 0] == approx(np.exp(gained))


def test_scoring_takes_memory_that_does_not_grow_with_length():
    model, y = examples.levels([0, 1, 2]), np.random.default_rng(0).random(8_000_000)
    lh.log_likelihood(model, y[:1_000_000])
    tracemalloc.start()
    lh.log_likelihood(model, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 50
