"""Batch learning."""

import numpy as np
import pytest
from pytest import approx

import examples
import leanhmm as lh
from leanhmm.io.series import read_series
from reference import Reference


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("family", examples.FAMILIES)
def test_one_step_is_the_textbook_step(family, sparse):
    model = examples.model("banded", family, n=4, seed=11, sparse=sparse)
    y = lh.sample(model, 3000, seed=0)[1]
    reference, new = Reference(model, y), lh.fit(y, start=model, max_iter=1).model
    jumps, weights = reference.jumps(), reference.smoothed / reference.smoothed.sum(axis=0)
    np.testing.assert_allclose(new.transition.toarray(), jumps / jumps.sum(axis=1, keepdims=True), atol=1e-9)
    np.testing.assert_allclose(new.initial, reference.smoothed[0], atol=1e-9)
    values = np.eye(5)[y] if family == "categorical" else y
    np.testing.assert_allclose(new.emission.moments()[0], weights.T @ values, atol=1e-9)
    if family == "gaussian":
        np.testing.assert_allclose(new.emission.stds**2, y**2 @ weights - (y @ weights) ** 2, rtol=1e-7)


@pytest.mark.parametrize("stationary", [False, True])
@pytest.mark.parametrize("family", examples.FAMILIES)
def test_no_step_lowers_the_likelihood(family, stationary):
    model = examples.model("dense", family, seed=4)
    ys = [examples.rough_data(model, length, length) for length in (300, 20, 50)]
    fit = lh.fit(ys, start=model, max_iter=15, tol=0, stationary=stationary)
    assert np.all(np.diff(fit.history) > -1e-8)
    assert fit.log_likelihood == approx(sum(lh.log_likelihood(fit.model, ys)))


def test_fixed_parts_stay():
    model = examples.levels([0, 1])
    y = lh.sample(examples.levels([0.2, 1.3], 0.4, 0.8), 2000, seed=0)[1]
    assert lh.fit(y, start=model, fixed=["emission"]).model.emission == model.emission
    assert lh.fit(y, start=model, fixed="transition").model.transition == model.transition
    emission = lh.fit(y, start=model, fixed="stds").model.emission
    assert emission.means == approx([0.2, 1.3], abs=0.06)
    assert np.array_equal(emission.stds, model.emission.stds)


@pytest.mark.parametrize(("unit", "offset"), [(1e-12, 0), (1e9, 0), (1, 1e7), (-1, 0)])
def test_the_fit_does_not_depend_on_unit_or_offset(unit, offset):
    y = lh.sample(examples.levels([0, 1, 3], 0.5), 3000, seed=0)[1]
    plain, scaled = lh.fit(y, 3).model, lh.fit(unit * y + offset, 3).model
    order = slice(None, None, int(np.sign(unit)))
    assert (scaled.emission.means[order] - offset) / unit == approx(plain.emission.means, abs=1e-4)
    np.testing.assert_allclose(scaled.transition.toarray()[order, order], plain.transition.toarray(), atol=1e-4)


@pytest.mark.parametrize("family", examples.FAMILIES)
def test_the_search_does_as_well_as_starting_from_the_truth(family):
    emission = {
        "gaussian": lh.Gaussian([0, 1, 2, 5], [0.4, 0.3, 0.5, 1]),
        "poisson": lh.Poisson([0.5, 4, 12, 30]),
        "bernoulli": lh.Bernoulli(0.7 * np.eye(4) + 0.1),
        "categorical": lh.Categorical(0.6 * np.eye(4) + 0.1),
    }[family]
    truth = lh.HMM(examples.matrix("sticky", 4, np.random.default_rng(0)), emission)
    y = lh.sample(truth, 5000, seed=0)[1]
    fit = lh.fit(y, 4, family)
    assert fit.converged
    assert fit.log_likelihood > lh.fit(y, start=truth).log_likelihood - 0.01
    assert fit.model == lh.fit(y, 4, family).model


@pytest.mark.parametrize("y", [np.zeros(50), np.arange(3.0), np.r_[np.ones(99), 1e9], np.tile([0.0, np.nan, 1], 30)])
def test_degenerate_data_gives_a_valid_model(y):
    fit = lh.fit(y, 3)
    assert np.isfinite(fit.log_likelihood)
    assert lh.HMM(fit.model.transition.toarray(), fit.model.emission, fit.model.initial) == fit.model


@pytest.mark.parametrize(
    ("states", "stationary", "published"),
    [(2, True, 342.3183), (3, True, 329.4603), (4, True, 327.8316), (2, False, 341.8787), (3, False, 328.5275)],
)
def test_published_earthquake_fits(data, states, stationary, published):
    y = read_series(data / "classic/earthquakes.csv")
    assert -lh.fit(y, states, "poisson", stationary=stationary).log_likelihood < published + 1e-3


def test_returns_that_differ_in_spread(data):
    assert lh.fit(read_series(data / "classic/SP500.csv"), 2).log_likelihood == approx(-3492.9875, abs=1e-3)
