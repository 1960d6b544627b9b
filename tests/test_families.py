"""Vector families, strings, custom families, constraints, and checks on a fit."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy import stats

import examples
import leanhmm as lh
from leanhmm.io.series import read_series

CHAIN = [[0.95, 0.05], [0.1, 0.9]]
MEANS, FULL = np.array([[0, 0, 1], [2, 1, -1]]), np.array([np.eye(3) + 0.6, 1.5 * np.eye(3) - 0.3])
VECTORS = {
    "full": (lh.MultivariateGaussian(MEANS, FULL), {}),
    "diag": (lh.MultivariateGaussian(MEANS, [[1, 2, 0.5], [1, 1, 1]], "diag"), {"covariance": "diag"}),
    "spherical": (lh.MultivariateGaussian(MEANS, [1, 0.5], "spherical"), {"covariance": "spherical"}),
    "tied": (lh.MultivariateGaussian(MEANS, FULL[0], "tied"), {"covariance": "tied"}),
    "poisson": (lh.MultivariatePoisson([[1, 5], [6, 2]]), {"family": "poisson"}),
    "multinomial": (lh.Multinomial([[0.1, 0.6, 0.3], [0.5, 0.2, 0.3]], 8), {"family": "multinomial"}),
    "mixture": (
        lh.GaussianMixture([[0.5, 0.5]] * 2, [[[0], [8]], [[4], [12]]], np.ones((2, 2)), "spherical"),
        {"components": 2, "covariance": "spherical"},
    ),
}


@pytest.mark.parametrize("name", VECTORS)
def test_vectors_with_gaps_are_learned_in_batch_and_on_line(name, tmp_path):
    emission, options = VECTORS[name]
    truth = lh.HMM(CHAIN, emission)
    y = lh.sample(truth, 6000, seed=0)[1].astype(float)
    y[np.random.default_rng(0).random(y.shape) < 0.1] = np.nan
    assert np.all(np.diff(lh.fit(y, start=truth, max_iter=5, tol=0).history) > -1e-7)
    assert lh.fit(y, 2, **options).log_likelihood > lh.log_likelihood(truth, y)
    for learner in lh.OnlineLearner(2, **options, warm_up=512), lh.OnlineLearner(start=truth, method="exact"):
        learner.update(y[:1000])
        lh.save(learner, tmp_path / "c.json")
        learner = lh.load(tmp_path / "c.json")
        learner.update(y[1000:])
        assert lh.log_likelihood(learner.model, y) > lh.log_likelihood(truth, y) - 20


@pytest.mark.parametrize("name", ["full", "diag"])
def test_a_partly_missing_vector_has_its_marginal_density(name):
    emission = VECTORS[name][0]
    logs = emission.log_density([[0.3, np.nan, 1], [np.nan] * 3])
    assert logs[0] == approx(
        [stats.multivariate_normal(MEANS[s, ::2], emission.matrices[s, ::2, ::2]).logpdf([0.3, 1]) for s in (0, 1)]
    )
    assert not logs[1].any()


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_a_collapsing_or_unused_state_gives_a_valid_model_and_a_notice(unit):
    y = unit * np.vstack([np.random.default_rng(0).normal(size=(200, 2)), np.full((30, 2), 9.0)])
    start = lh.HMM(
        np.full((3, 3), 1 / 3),
        lh.MultivariateGaussian(unit * np.array([[0, 0], [9, 9], [-99, 0]]), [unit**2 * np.eye(2)] * 3),
    )
    fit = lh.fit(y, start=start)
    assert [notice[:11] for notice in fit.notices] == ["state 1 has", "state 2 hol"]
    assert fit.model.emission.covariances[0] / unit**2 == approx(np.eye(2), abs=0.2)


def test_strings_and_frames():
    truth = lh.HMM(CHAIN, lh.Categorical([[0.8, 0.1, 0.1], [0.1, 0.3, 0.6]], ["a", "b", "<c>"]))
    y = lh.sample(truth, 3000, seed=0)[1]
    model, learner = lh.fit(list(y), 2).model, lh.OnlineLearner(2, symbols=["<c>", "a", "b"], warm_up=256)
    learner.update(y)
    assert model.symbols == learner.model.symbols == ("<c>", "a", "b")
    forms = ["a", None, "b"], pd.Series(["a", None, "b"]), pl.Series(["a", None, "b"]), [1, np.nan, 2]
    assert len({lh.log_likelihood(model, form) for form in forms}) == 1
    assert "P(&lt;c&gt;)" in model._repr_html_()
    with pytest.raises(lh.InputError, match="'z' at index 2"):
        lh.smooth(model, "abz")
    vectors, columns = lh.HMM(CHAIN, VECTORS["poisson"][0]), {"x": [1, None, 3], "y": [4, 5, 0]}
    frames = pd.DataFrame(columns), pd.DataFrame(columns).convert_dtypes(), pl.DataFrame(columns)
    assert {lh.log_likelihood(vectors, frame) for frame in frames} == {
        lh.log_likelihood(vectors, [[1, 4], [np.nan, 5], [3, 0]])
    }


class Exponential(lh.CustomEmission):
    def __init__(self, scales):
        self.scales = np.array(scales, float)

    parameters = property(lambda self: {"scales": self.scales})

    def logpdf(self, y):
        return -y[:, None] / self.scales - np.log(self.scales)

    def features(self, y):
        return y[:, None]

    def maximise(self, averages):
        return {"scales": averages[:, 0]}

    def sample(self, states, rng):
        return rng.exponential(self.scales[states])


def test_a_family_in_plain_numpy(tmp_path):
    y, start = lh.sample(lh.HMM(CHAIN, Exponential([1, 10])), 20_000, seed=0)[1], lh.HMM(CHAIN, Exponential([2, 5]))
    learner = lh.OnlineLearner(start=start)
    learner.update(y)
    lh.save(lh.fit(y, start=start).model, tmp_path / "m.json")
    for model in lh.load(tmp_path / "m.json"), learner.model:
        assert model.emission.scales == approx([1, 10], rel=0.06)


def test_priors_and_single_held_entries(tmp_path):
    start = examples.levels([0, 10, 20], std=1.0)
    states, y = lh.sample(examples.levels([0.5, 10.5, 20.5], std=0.3, stay=0.5), 300, seed=0)
    jumps, sizes = np.bincount(3 * states[:-1] + states[1:]).reshape(3, 3) + 2.0, np.bincount(states)
    prior = lh.Prior(transition=2, emission=start.emission, weight=50)
    model = lh.fit(y, start=start, prior=prior).model
    assert model.transition.toarray() == approx(jumps / jumps.sum(axis=1, keepdims=True))
    assert model.emission.means == approx((np.bincount(states, y) + 50 * start.emission.means) / (sizes + 50))
    fixed = {"means": [0], "transition": (1, 1)}
    learner = lh.OnlineLearner(start=start, fixed=fixed, prior=prior)
    lh.save(learner, tmp_path / "c.json")
    (learner := lh.load(tmp_path / "c.json")).update(y)
    for model in learner.model, lh.fit(y, start=start, fixed=fixed).model:
        assert (model.emission.means[0], model.transition.toarray()[1, 1]) == approx(
            (0, start.transition.toarray()[1, 1])
        )
        assert model.emission.means[1] > 10.2
    assert model.emission.stds[0] == approx(np.sqrt(np.mean(y[states == 0] ** 2)))


def test_labelled_states():
    states, y = lh.sample(examples.levels([2, 0, 1], std=0.5), 3000, seed=0)
    assert lh.fit(y, 3, states=states).model.emission.means == approx(np.bincount(states, y) / np.bincount(states))
    partly = np.where(np.arange(3000) % 100, -1, states)
    assert lh.fit(y, 3, states=partly).model.emission.means == approx([2, 0, 1], abs=0.06)


def test_choosing_and_checking():
    truth = examples.levels([0, 2, 4], std=0.5, stay=0.8)
    states, y = lh.sample(truth, 3000, seed=0)
    assert lh.select(y, [2, 3], "held-out").best.model.n_states == 3
    fit = lh.select(y).best
    assert (fit.model.n_states, fit.n_parameters) == (3, 14)
    assert lh.standard_errors(fit, 60)["means"] == approx(0.5 / np.sqrt(np.bincount(states)), rel=0.3)
    assert stats.kstest(lh.pseudo_residuals(truth, y), "norm").pvalue > 0.01
    assert stats.kstest(lh.pseudo_residuals(truth, 1.2 * y), "norm").pvalue < 1e-6
    assert lh.dwell_times(states)[1].mean() == approx(7.5, rel=0.2)
    blurred = examples.levels([0, 2, 4], std=2.0, stay=0.8)
    paths = lh.sample_paths(blurred, [y[:20], y[:3]], 5000, seed=0)[0]
    np.testing.assert_allclose(np.eye(3)[paths].mean(axis=0), lh.smooth(blurred, y[:20]), atol=0.03)


@pytest.mark.parametrize(("name", "published"), [("fedfunds", -508.63592), ("hamilton_rgnp", -191.28811)])
def test_published_fits_with_a_shared_variance(data, name, published):
    fit = lh.fit(read_series(data / f"classic/{name}.csv"), 2, covariance="tied", stationary=True)
    assert fit.log_likelihood == approx(published, abs=1e-3)


def test_the_genome_of_phage_lambda(data):
    genome = "".join((data / "classic/lambda_virus.fa").read_text().splitlines()[1:])
    assert lh.fit(genome, 2).log_likelihood > -66678.0713 - 1e-3
