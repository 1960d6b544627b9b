"""Superposed sources, against the dense product."""

import functools
import tracemalloc

import numpy as np
import pytest
from pytest import approx

import examples
import leanhmm as lh
from leanhmm.io.series import read_series
from reference import Reference

CHANNEL = lh.HMM([[0.95, 0.05], [0.1, 0.9]], lh.Gaussian([0, 1], 0.12))


def product(sources):
    """The joint model, and each source's state in each joint state."""
    digits = np.indices([source.n_states for source in sources]).reshape(len(sources), -1)
    means, variances = sum(
        np.array(source.emission.moments())[:, digit] for source, digit in zip(sources, digits, strict=True)
    )
    emission = lh.Gaussian(means, variances**0.5) if sources[0].emission.family == "gaussian" else lh.Poisson(means)
    matrix = functools.reduce(np.kron, (source.transition.toarray() for source in sources))
    return lh.HMM(matrix, emission, functools.reduce(np.kron, (source.initial for source in sources))), digits


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("kind", ["sticky", "left-to-right"])
@pytest.mark.parametrize(
    ("sizes", "copies", "length"), [([3, 2, 4, 3], [1, 1, 1, 1], 300), ([3, 2], [2, 3], 2500), ([3], [3], 90)]
)
def test_results_equal_those_of_the_product(family, kind, sizes, copies, length, tmp_path):
    sources = [examples.model(kind, family, k, seed=10 + index) for index, k in enumerate(sizes)]
    patch, owner = lh.superpose(sources, copies), np.repeat(np.arange(len(sizes)), copies)
    dense, digits = product([sources[index] for index in owner])
    y = examples.rough_data(patch, length, seed=1)
    reference, step = Reference(dense, y), lh.fit(y, start=patch, max_iter=1).model
    assert lh.log_likelihood(patch, y) == approx(reference.log_likelihood, rel=1e-10)
    outputs, laws, jumps = lh.separate(patch, y), lh.source_probabilities(patch, y), reference.jumps()
    for index, source in enumerate(sources):
        members = np.eye(source.n_states)[digits[owner == index]]
        np.testing.assert_allclose(laws[index], reference.smoothed @ members.mean(axis=0), atol=1e-9)
        np.testing.assert_allclose(outputs[:, index], copies[index] * laws[index] @ source.emission.levels(), atol=1e-8)
        counts = sum(each.T @ jumps @ each for each in members)
        np.testing.assert_allclose(
            step.sources[index].transition.toarray() * counts.sum(axis=1)[:, None], counts, atol=1e-6
        )
    own = Reference(patch, y)
    assert own.path_score(lh.viterbi(patch, y)) == approx(own.best_score(), rel=1e-12)
    assert np.all(np.diff(lh.fit(y, start=patch, max_iter=6, tol=0).history) > -1e-6)
    for name in "m.json", "m.npz":
        lh.save(step, tmp_path / name)
        assert lh.load(tmp_path / name) == step
        assert lh.load(tmp_path / name).copies == tuple(copies)


def test_copies_are_counted():
    patch = lh.superpose([lh.HMM([[0.9, 0.1], [0.2, 0.8]], lh.Gaussian([0, 1], 1))], [3])
    rows = [
        [0.729, 0.243, 0.027, 0.001],
        [0.162, 0.684, 0.146, 0.008],
        [0.036, 0.292, 0.608, 0.064],
        [0.008, 0.096, 0.384, 0.512],
    ]
    np.testing.assert_allclose(patch.transition.toarray(), rows, atol=1e-15)
    assert lh.superpose([examples.model(n=3)], [20]).n_states == 231
    twice = lh.superpose([CHANNEL, CHANNEL])
    assert lh.lump(twice).partition.tolist() == [0, 1, 1, 2]
    assert lh.reduce(twice, 2).model.n_states == 2


def test_ten_sources_build_no_matrix_and_thirty_are_refused():
    sources = [examples.levels([0, 1 + index, 2.5 * index + 3]) for index in range(30)]
    lh.log_likelihood(lh.superpose(sources[:2]), [1.0])
    tracemalloc.start()
    assert lh.separate(lh.superpose(sources[:10]), [0.0, 20.0, 7.0]).shape == (3, 10)
    assert tracemalloc.get_traced_memory()[1] < 2e8
    tracemalloc.stop()
    with pytest.raises(lh.InputError, match=r"205,891,132,094,649 joint states.*ApproximateFilter"):
        lh.superpose(sources)


def test_checkpointed_viterbi(monkeypatch):
    patch = lh.superpose([examples.model(n=7, seed=seed) for seed in range(3)])
    y = lh.sample(patch, 900, seed=0)[1]
    expected = lh.viterbi(patch, [y, y[:50]])
    monkeypatch.setattr("leanhmm.inference.viterbi._MOST_CHOICES", 0)
    assert all(map(np.array_equal, lh.viterbi(patch, [y, y[:50]]), expected))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_approximate_filter_lumps_the_exact_step_onto_each_source(family):
    emissions = {
        "gaussian": lambda k: lh.Gaussian([0, k, 2.3 * k], [0.2, 0.3, 0.5]),
        "poisson": lambda k: lh.Poisson([0.1, k, 3 * k]),
    }
    sources = [lh.HMM(examples.model(seed=k).transition, emissions[family](k)) for k in (1, 2, 3)]
    (dense, digits), y = product(sources), lh.sample(lh.superpose(sources), 60, seed=0)[1].astype(float)
    y[5], live, law = np.nan, lh.ApproximateFilter(sources), dense.initial
    for value in y:
        joint = lh.filter(lh.HMM(dense.transition, dense.emission, law), [value])[0]
        marginals = [np.bincount(digit, joint) for digit in digits]
        np.testing.assert_allclose(np.vstack(live.update(value)), marginals, atol=1e-6)
        law = functools.reduce(np.kron, marginals) @ dense.transition.toarray()


@pytest.mark.parametrize("direction", ["up", "down"])
def test_kinetics_are_recovered_from_the_sum(direction):
    sign = 1 if direction == "up" else -1
    y = sign * lh.sample(lh.superpose(CHANNEL, 4), 60_000, seed=0)[1] - 7
    model = lh.fit(y, 2, sources="auto" if sign > 0 else 4, identical=True, direction=direction).model
    (found,) = lh.kinetics(model, interval=1e-4)
    assert model.copies == (4,)
    assert (found.open_probability, found.amplitudes[1]) == approx((1 / 3, sign), abs=0.01)
    assert found.mean_open_time == approx(1e-4 * 0.15 / (-0.1 * np.log(0.85)), rel=0.04)
    learner = lh.OnlineLearner(2, sources=4, identical=True, direction=direction, warm_up=2000)
    assert learner.update(y).shape == (60_000, 5)
    assert learner.model.sources[0].transition.toarray() == approx(CHANNEL.transition.toarray(), abs=0.005)


def test_states_that_share_a_level():
    channel = lh.HMM([[0.99, 0.01, 0], [0.04, 0.8, 0.16], [0, 0.1, 0.9]], lh.Gaussian([0, 0, 1], 0.15))
    y = lh.sample(lh.superpose(channel, 2), 100_000, seed=0)[1]
    (found,) = lh.fit(y, 3, sources=2, identical=True, levels=[0, 0, 1], tol=1e-7).model.sources
    assert found.emission.means[0] == found.emission.means[1]
    assert found.transition.toarray() == approx(channel.transition.toarray(), abs=0.025)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_distinct_sources_are_recovered(family):
    steps = [1, 2.3, 5] if family == "gaussian" else [8, 30]
    emissions = [lh.Gaussian([0, step], 0.15) if family == "gaussian" else lh.Poisson([0.5, step]) for step in steps]
    truth = lh.superpose(
        [lh.HMM([[0.97, 0.03], [0.02 * k, 1 - 0.02 * k]], each) for k, each in enumerate(emissions, 1)]
    )
    y = lh.sample(truth, 20_000, seed=0)[1]
    model = lh.fit(y, 2, family, sources=len(steps), tol=1e-7).model
    learner = lh.OnlineLearner(start=model)
    learner.update(y)
    for found in model, learner.model:
        for one, true in zip(lh.kinetics(found), lh.kinetics(truth), strict=True):
            assert one.amplitudes == approx(true.amplitudes, rel=0.03)
            assert one.rates == approx(true.rates, rel=0.25)


@pytest.mark.parametrize(
    ("name", "options", "least"),
    [
        ("5ch_outfinaltest328", "--sources 5 --identical", 0.97),
        ("5ch_outfinaltest985sined", "--sources 5 --identical --drift", 0.96),
        ("1ch_noisy_outfinaltest78", "--ar 1", 0.98),
    ],
)
def test_real_records(run, data, name, options, least):
    file = data / "ion_channel" / f"{name}.csv.gz"
    run("fit", file, "--column", 2, "--states", 2, *options.split(), "-o", "m.json")
    run("decode", "m.json", file, "--column", 2, "-o", "s.csv")
    assert np.mean(read_series("s.csv", "open" if "sources" in options else "state") == read_series(file, 3)) >= least
