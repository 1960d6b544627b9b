"""The filters of reduced models, binning, and the nearest lumpable matrix."""

import numpy as np
import pytest
import scipy.optimize
from pytest import approx

import chains
import examples
import leanhmm as lh
import white_mahony_brushe as paper
from reference import Reference, log_emissions


def reduced(family, n, m, kind=None):
    rng = np.random.default_rng(n)
    matrix, blocks = chains.nearly_lumpable(n, m, noise=1)
    matrix = matrix if kind is None else examples.matrix(kind, n, rng)
    model = lh.HMM(matrix, examples.emission(family, n, rng), rng.dirichlet(np.ones(n)))
    reduction = lh.reduce(model, partition=blocks)
    rows = reduction.factored().transition.inner_rows().toarray()
    return reduction, lh.HMM(rows[blocks], model.emission, model.initial)


@pytest.mark.parametrize("family", examples.FAMILIES)
@pytest.mark.parametrize(("n", "m", "kind"), [(7, 3, None), (70, 21, None), (70, 5, "rare"), (90, 30, "banded")])
def test_the_factored_and_block_filters_are_those_of_the_unfolded_model(family, n, m, kind):
    reduction, unfolded = reduced(family, n, m, kind)
    y = examples.rough_data(unfolded, 1500, seed=0)
    reference, live = Reference(unfolded, y), lh.ReducedFilter(reduction)
    np.testing.assert_allclose(np.vstack([*map(live.update, examples.chunks(y))]), reference.filtered, atol=1e-9)
    np.testing.assert_allclose(
        lh.filter(reduction.model, y), reference.filtered @ np.eye(m)[reduction.partition], atol=1e-9
    )
    assert lh.log_likelihood(reduction.model, y) == approx(reference.log_likelihood, rel=1e-10)


def obvious_two_pass(reduction, y, mass):
    model, blocks = reduction.original, lh.filter(reduction.model, y)
    matrix, spread = model.transition.toarray(), reduction.factored().transition.inner_rows().toarray()
    laws, collapses = [], 0
    for t, likelihood in enumerate(np.exp(log_emissions(model.emission, y))):
        ranked = np.argsort(-blocks[t], kind="stable")
        weights = likelihood * np.isin(reduction.partition, ranked[: 1 + np.sum(np.cumsum(blocks[t, ranked]) < mass)])
        law = (laws[-1] @ matrix if t else model.initial) * weights
        if not law.any():
            law, collapses = blocks[t - 1] @ spread * weights, collapses + 1
        laws.append(law / law.sum())
    return np.array(laws), collapses


@pytest.mark.parametrize(("method", "mass"), [("two-pass", 0), ("mass", 0.9)])
@pytest.mark.parametrize("kind", [None, "scattered"])
def test_two_passes_match_the_obvious_version(method, mass, kind):
    reduction = reduced("categorical", 40, 6, kind)[0]
    y = examples.rough_data(reduction.original, 600, seed=1)
    live, (expected, collapses) = lh.ReducedFilter(reduction, method, mass=0.9), obvious_two_pass(reduction, y, mass)
    np.testing.assert_allclose(np.vstack([*map(live.update, examples.chunks(y))]), expected, atol=1e-9)
    assert live.collapses == collapses


def test_keeping_all_the_mass_gives_the_full_filter():
    reduction = reduced("gaussian", 12, 3)[0]
    y = lh.sample(reduction.original, 200, seed=0)[1]
    assert lh.ReducedFilter(reduction, "mass", mass=1).update(y) == approx(lh.filter(reduction.original, y), abs=1e-9)


def test_the_papers_examples():
    optimal, first, second, recovered = paper.example_1(0.05, 300)
    assert [optimal, first, recovered, second] == approx([0.1179, 0.1179, 0.1179, 0.1719], abs=0.01)
    assert paper.example_2(0.05, [-0.5, 1], 400) == approx([2.56, 6.18, 8.06, 4.67], abs=0.4)


@pytest.mark.parametrize("emission", [lh.Gaussian([0, 1, 5], [0.5, 0.5, 2]), lh.Poisson([1, 10, 40])])
def test_binning_loses_less_with_more_symbols(emission):
    model = lh.HMM(examples.matrix("sticky", 3, np.random.default_rng(0)), emission)
    coarse, fine = lh.discretize(model, 4), lh.discretize(model, 64)
    assert abs(fine.loss) < 0.003 < coarse.loss
    states, y = lh.sample(model, 100_000, seed=0)
    seen = np.bincount(coarse.encode(y[states == 1]).astype(int), minlength=len(coarse.edges) + 1)
    assert seen / seen.sum() == approx(coarse.model.emission.probs[1], abs=0.01)
    assert np.isnan(fine.encode([np.nan])[0])


def test_projections_are_not_always_nearest():
    matrix = np.array([[1, 0, 0, 0], [0, 0, 0, 1], [0.5, 0, 0.5, 0], [0, 0.5, 0.5, 0]])
    for method, distance in ("direct", 28 / 29), ("alternating", 0.9666541017513397):
        assert np.sum((lh.nearest_lumpable(matrix, [0, 0, 0, 1], method) - matrix) ** 2) == approx(distance, abs=1e-10)


@pytest.mark.parametrize("seed", range(30))
def test_the_direct_method_matches_a_general_solver(seed):
    rng, symbols = np.random.default_rng(seed), 1 + seed % 2
    stack = rng.integers(3, size=(symbols, 5, 5)) * rng.random((symbols, 5, 5)) ** (seed % 4) + 0.01 * np.eye(5)
    stochastic, blocks = seed % 3 > 0, rng.permutation([0, 0, 1, rng.integers(2), rng.integers(3)])
    stack /= stack.sum(axis=(0, 2))[:, None] if stochastic else 1
    firsts = np.unique(blocks, return_index=True)[1]

    def violations(flat):
        sent = flat.reshape(stack.shape) @ np.eye(len(firsts))[blocks]
        unequal = np.delete(sent - sent[:, firsts[blocks]], firsts, axis=1)
        return np.append(unequal, sent.sum(axis=(0, 2))[firsts] - 1 if stochastic else [])

    solved = scipy.optimize.minimize(
        lambda flat: (np.sum((flat - stack.ravel()) ** 2), 2 * (flat - stack.ravel())),
        stack.ravel(),
        jac=True,
        bounds=[(0, None)] * stack.size,
        constraints={"type": "eq", "fun": violations},
        tol=1e-14,
    )
    nearest = lh.nearest_lumpable(stack if symbols > 1 else stack[0], blocks).ravel()
    assert nearest == approx(solved.x, abs=1e-6)
    assert violations(nearest) == approx(0, abs=1e-14)
