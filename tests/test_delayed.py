"""Fixed-lag smoothing and bounded-delay Viterbi, against the batch functions on each prefix."""

import numpy as np
import pytest

import examples
import leanhmm as lh


def run(estimator, chunks):
    return np.concatenate([*map(estimator.update, chunks), estimator.flush()])


@pytest.mark.parametrize("lag", [0, 1, 9])
@pytest.mark.parametrize("kind", [*examples.CHAINS, "lumped"])
def test_each_estimate_is_that_of_the_samples_up_to_its_lag(kind, lag):
    model = examples.model("dense" if kind == "lumped" else kind, n=5, seed=lag, sparse=lag == 1)
    model = lh.reduce(model, partition=[0, 1, 2, 0, 1]).model if kind == "lumped" else model
    y = lh.sample(model, 5000, seed=0)[1]
    y[[40, 3000]] = 70
    holed = np.where(np.arange(5000) % 97 == 5, np.nan, y)
    smoother, decoder = lh.FixedLagSmoother(model, lag), lh.StreamingViterbi(model, lag)
    laws, states = run(smoother, [holed]), run(decoder, [y])
    for t in [0, 1, 4, 5, *range(30, 45), *range(2990, 3003), *range(4988, 5000)]:
        np.testing.assert_allclose(laws[t], lh.smooth(model, holed[: t + lag + 1])[t], atol=1e-8)
        assert states[t] == lh.viterbi(model, y[: t + lag + 1])[t]
    np.testing.assert_allclose(run(smoother, examples.chunks(holed)), laws, atol=1e-8)
    assert np.array_equal(run(decoder, examples.chunks(y)), states)


@pytest.mark.parametrize("kind", [lh.FixedLagSmoother, lh.StreamingViterbi])
def test_impossible_data_is_named_and_changes_nothing(kind):
    estimator = kind(lh.HMM([[0.5, 0.5], [0, 1]], lh.Categorical(np.eye(2)), [1, 0]), 2)
    assert len(estimator.update([0])) == 0
    with pytest.raises(lh.ImpossibleDataError, match="index 2"):
        estimator.update([1, 0])
    assert (len(estimator.update([0, 1])), len(estimator.flush())) == (1, 2)
