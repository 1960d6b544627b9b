"""Learning from a stream."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import examples
import leanhmm as lh
import moore_ford
from leanhmm.inference.sequences import Stream
from leanhmm.inference.statistics import expect
from reference import Reference

METHODS = ["block", "exact", "iid", "alpha-beta"]
EVERYTHING = ["initial", "transition", "emission"]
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
    emission["bernoulli"] = lh.Bernoulli([[0.1, 0.2, 0.1], [0.9, 0.8, 0.6]])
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


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", examples.FAMILIES)
@pytest.mark.parametrize("finds_start", [False, True])
def test_chunks_and_checkpoints_change_nothing(method, family, finds_start, tmp_path):
    truth = examples.model("banded", family, n=2 if finds_start else 3, seed=6, sparse=True)
    y = examples.rough_data(truth, 3000, seed=2)
    options = {"n_states": 2, "family": family, "warm_up": 128} if finds_start else {"start": truth}
    whole, pieces = (lh.OnlineLearner(method=method, **options) for _ in range(2))
    for half in np.split(y, [1700]):
        rows = []
        for chunk in [half[:1], half[1:2], half[2:3], *examples.chunks(half[3:])]:
            rows.append(pieces.update(chunk))
            lh.save(pieces, tmp_path / "checkpoint.json")
            pieces = lh.load(tmp_path / "checkpoint.json")
        np.testing.assert_allclose(np.vstack(rows), whole.update(half), atol=1e-9)
        assert pieces.model == whole.model
        for learner in whole, pieces:
            learner.new_sequence()


@pytest.mark.parametrize("family", examples.FAMILIES)
@pytest.mark.parametrize("kind", examples.CHAINS)
def test_the_exact_method_counts_as_forward_backward_does(kind, family):
    model = examples.model(kind, family, n=6, seed=3, sparse=kind == "banded")
    learner = lh.OnlineLearner(start=model, method="exact", fixed=EVERYTHING, step_exponent=1)
    expected = []
    for seed in 0, 1:
        y = examples.rough_data(model, 900, seed)
        learner.update(y)
        learner.new_sequence()
        expected.append(expect(model, Stream.of(y)).total)
    for part in EVERYTHING:
        total = getattr(expected[0] + expected[1], part)
        np.testing.assert_allclose(getattr(learner.statistics, part), total, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(
    ("options", "jumps"),
    [
        ({"method": "exact"}, [1.609359795619, 1.073486211511, 0.983098084851, 1.334055908019]),
        ({"method": "iid"}, [1.067315037238, 1.590555809601, 1.014668058919, 1.327461094243]),
        ({"method": "alpha-beta", "beta": 0.5}, [1.328867558942, 1.29662321195, 0.988764063203, 1.385745165905]),
    ],
)
def test_known_counts(options, jumps):
    model = lh.HMM([[0.9, 0.1], [0.3, 0.7]], lh.Gaussian([2, 4], 0.7), [0.5, 0.5])
    learner = lh.OnlineLearner(start=model, fixed=EVERYTHING, step_exponent=1, **options)
    learner.update([2.1, 2.9, 4.2, 3.6, 1.7, 3.1])
    assert learner.statistics.transition.ravel() == approx(jumps, abs=1e-11)


@pytest.mark.parametrize(
    ("method", "beta"), [("iid", 0.0), ("alpha-beta", 0.0), ("alpha-beta", 0.7), ("alpha-beta", -0.2)]
)
def test_the_cheap_methods_are_exact_for_their_own_chain(method, beta):
    model = examples.levels(range(5), std=0.8, stay=beta)
    y = lh.sample(model, 3000, seed=0)[1]
    options = {"beta": beta} if method == "alpha-beta" else {}
    learner = lh.OnlineLearner(start=model, method=method, fixed=EVERYTHING, step_exponent=1, **options)
    learner.update(y)
    np.testing.assert_allclose(learner.statistics.transition, Reference(model, y).jumps(), rtol=1e-10)


@pytest.mark.parametrize("method", ["exact", "alpha-beta"])
def test_levels_and_noise_are_learned_with_the_chain(method):
    y = lh.sample(TRUTH, 100_000, seed=0)[1]
    assert_close(learned(y, start=ROUGH, method=method), TRUTH, 0.012)


def test_the_default_leaves_a_start_at_which_the_papers_step_stalls():
    truth = examples.levels([2, 4], std=1.5, stay=0.6)
    y, start = lh.sample(truth, 100_000, seed=0)[1], examples.levels([2, 4], std=1.5, stay=-0.8)
    assert_close(learned(y, start=start, fixed="emission"), truth, 0.015)
    stalled = learned(y, start=start, fixed="emission", method="exact", step_exponent=1)
    assert stalled.transition.toarray()[0, 0] < 0.6


def test_many_states_do_not_merge_from_a_rough_start():
    truth = examples.levels(range(12), std=0.5, stay=0.9)
    start = examples.levels(np.arange(12) + np.random.default_rng(0).uniform(-0.3, 0.3, 12), std=1.0, stay=0)
    assert_close(learned(lh.sample(truth, 300_000, seed=0)[1], start=start), truth, 0.02)


def test_sparse_structure_is_kept():
    truth = examples.model("banded", n=30, seed=1, sparse=True)
    model = learned(lh.sample(truth, 20_000, seed=0)[1], start=truth)
    assert type(model.transition) is type(truth.transition)
    assert np.array_equal(model.transition.toarray() > 0, truth.transition.toarray() > 0)


@pytest.mark.parametrize("method", METHODS)
def test_a_half_life_follows_a_change(method):
    later = examples.levels([0.3, 1.4, 2.5], std=0.2, stay=0.7)
    y = np.concatenate([lh.sample(model, 30_000, seed=0)[1] for model in (TRUTH, later)])
    assert_close(learned(y, start=TRUTH, half_life=2000, method=method), later, 0.04)


@pytest.mark.parametrize("options", [{}, {"half_life": 3000}, {"method": "exact"}])
def test_an_unvisited_state_keeps_its_parameters(options):
    truth = examples.levels([0, 1, 2], std=0.25, stay=0.9)
    learner = lh.OnlineLearner(start=truth, **options)
    learner.update(lh.sample(truth, 20_000, seed=0)[1])
    learner.update(lh.sample(examples.levels([0, 1], std=0.25, stay=0.9), 500_000, seed=0)[1])
    assert learner.model.emission.means[2] == approx(2, abs=0.1)
    assert learner.model.transition.toarray()[2, 2] == approx(0.93, abs=0.1)
    assert learner.update([2.0, 2.0, 2.0])[-1, 2] > 0.9


@pytest.mark.parametrize(
    "options", [{"n_states": 3, "warm_up": 4000}, {"start": ROUGH}, {"start": ROUGH, "method": "exact"}]
)
@pytest.mark.parametrize("place", [10, 2000, 25_000])
@pytest.mark.parametrize("glitch", [[1e6], [np.nan] * 20_000, [0.0] * 20_000], ids=["spike", "gap", "constant"])
def test_a_glitch_does_not_wreck_the_model(glitch, place, options):
    y = np.insert(lh.sample(TRUTH, 30_000, seed=0)[1], place, glitch)
    assert_close(learned(y, **options), TRUTH, 0.03)


def test_a_version_1_checkpoint_goes_on():
    learner = lh.load(Path(__file__).parent / "stored/v1-learner.json")
    learner.update(np.tile([0.0, 0.2, 0.1, 2.9, 3.1], 200))
    assert learner.n_samples == 1060
    assert learner.model.emission.means == approx([0.1, 3.0], abs=0.01)


def test_the_papers_experiments():
    for result in moore_ford.experiments(seeds=12):
        assert result.measured == approx(result.expected, abs=result.tolerance), result.name


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "fast"}, "method must be"),
        ({"beta": 0.5}, "belongs to"),
        ({"method": "alpha-beta", "beta": 1}, "beta must be"),
        ({"half_life": 0}, "half_life"),
        ({"step_exponent": 2}, "step_exponent"),
        ({"fixed": "emission"}, "needs start"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(lh.InputError, match=message):
        lh.OnlineLearner(2, **options)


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
