"""The recursions against a plain log-domain reference."""

import itertools

import numpy as np
import pytest

import examples
import leanhmm as lh
from leanhmm.inference import bands, passes
from leanhmm.inference.sequences import Stream
from leanhmm.inference.statistics import expect
from reference import Reference, enumerate_paths


@pytest.fixture(params=["as shipped", "small tiles, three threads"])
def layout(request, monkeypatch):
    """Also run with limits so low that short data meets every tile boundary, band and recomputation."""
    if request.param != "as shipped":
        monkeypatch.setenv("LEANHMM_THREADS", "3")
        monkeypatch.setattr(bands, "_WORK_FOR_A_THREAD", 1)
        monkeypatch.setattr(bands, "_TILE_NUMBERS", 256)
        monkeypatch.setattr(bands, "_SHORTEST_LANE", 24)
        monkeypatch.setattr(passes, "_KEPT_NUMBERS", 0)


def assert_matches(model, y):
    reference = Reference(model, y)
    assert lh.log_likelihood(model, y) == pytest.approx(reference.log_likelihood, rel=1e-11, abs=1e-11)
    np.testing.assert_allclose(lh.filter(model, y), reference.filtered, atol=1e-9)
    np.testing.assert_allclose(lh.smooth(model, y), reference.smoothed, atol=1e-7)
    assert reference.path_score(lh.viterbi(model, y)) == pytest.approx(reference.best_score(), rel=1e-12, abs=1e-10)
    return reference


@pytest.mark.parametrize("family", examples.FAMILIES)
@pytest.mark.parametrize("kind", examples.CHAINS)
def test_every_kind_of_model_matches_the_reference(kind, family, layout):
    rng = np.random.default_rng([examples.CHAINS.index(kind), examples.FAMILIES.index(family)])
    for sparse, length in (False, 4700), (True, 2600), (False, 70):
        seed, n = int(rng.integers(1 << 30)), int(rng.choice([2, 3, 4, 5, 7, 12, 21, 33]))
        model = examples.model(kind, family, n, seed, sparse)
        y = examples.rough_data(model, length, seed)
        reference = assert_matches(model, y)

        statistics = expect(model, Stream.of(y)).total
        jumps = reference.jumps()
        expected = jumps[model.transition.toarray() > 0] if sparse else jumps
        np.testing.assert_allclose(statistics.transition, expected, rtol=1e-7, atol=1e-7)
        np.testing.assert_allclose(statistics.initial, reference.smoothed[0], atol=1e-7)


@pytest.mark.parametrize("length", [1, 2, 31, 32, 33, 511, 512, 2047, 2048, 2049, 2113])
def test_lengths_around_the_layout_boundaries(length, layout):
    model = examples.model(seed=length)
    assert_matches(model, lh.sample(model, length, seed=1)[1])


@pytest.mark.parametrize("n", [1, 64, 257])
def test_one_state_and_many(n):
    model = examples.model("dense", n=n)
    assert_matches(model, lh.sample(model, 2100 if n < 100 else 300, seed=1)[1])


@pytest.mark.parametrize("kind", ["sticky", "left-to-right", "identity"])
def test_a_list_gives_each_sequence_its_own_result(kind, layout):
    model, rng = examples.model(kind, n=4, seed=5), np.random.default_rng(0)
    lengths = [1, 1, 900, 2, *rng.integers(1, 60, 80), 1]
    sequences = [examples.rough_data(model, length, seed) for seed, length in enumerate(lengths)]
    references = [Reference(model, y) for y in sequences]
    scores = lh.log_likelihood(model, sequences)
    assert scores == pytest.approx([reference.log_likelihood for reference in references], rel=1e-11, abs=1e-11)
    results = zip(lh.filter(model, sequences), lh.smooth(model, sequences), lh.viterbi(model, sequences), strict=True)
    for reference, (filtered, smoothed, path) in zip(references, results, strict=True):
        np.testing.assert_allclose(filtered, reference.filtered, atol=1e-9)
        np.testing.assert_allclose(smoothed, reference.smoothed, atol=1e-7)
        assert reference.path_score(path) == pytest.approx(reference.best_score(), rel=1e-12, abs=1e-10)


def test_a_list_longer_than_one_stream(monkeypatch):
    monkeypatch.setattr("leanhmm.inference.sequences._JOINED_SAMPLES", 100)
    model = examples.model()
    sequences = [lh.sample(model, length, seed=length)[1] for length in (30, 40, 50, 400, 10, 100)]
    assert lh.log_likelihood(model, sequences) == pytest.approx([lh.log_likelihood(model, y) for y in sequences])
    sequences[4][3] = np.inf
    with pytest.raises(lh.InputError, match="index 3 of sequence 4"):
        lh.smooth(model, sequences)


@pytest.mark.parametrize("family", examples.FAMILIES)
def test_the_reference_matches_enumeration(family):
    model = examples.model("dense", family, seed=2)
    y = lh.sample(model, 6, seed=0)[1]
    paths, joint = enumerate_paths(model.initial, model.transition.toarray(), model.emission, y)
    reference = Reference(model, y)
    assert reference.log_likelihood == pytest.approx(np.log(joint.sum()))
    for t, state in itertools.product(range(6), range(3)):
        assert reference.smoothed[t, state] == pytest.approx(joint[paths[:, t] == state].sum() / joint.sum())
    assert np.array_equal(lh.viterbi(model, y), paths[joint.argmax()])


def test_decode_picks_the_likeliest_states(layout):
    model = examples.levels([0, 1, 2], std=0.7)
    y = lh.sample(model, 5000, seed=0)[1]
    assert np.array_equal(lh.decode(model, y), lh.smooth(model, y).argmax(axis=1))
    assert np.array_equal(lh.decode(model, y, "filter"), lh.filter(model, y).argmax(axis=1))
    assert np.array_equal(lh.decode(model, y, "viterbi"), lh.viterbi(model, y))


def test_any_container_of_the_same_numbers_gives_the_same_score():
    model = examples.model(family="poisson", seed=3)
    y = np.minimum(lh.sample(model, 3000, seed=0)[1], 100)
    forms = [y.tolist(), y.astype("f4"), y.astype(">u2"), y[:, None], np.c_[y, y][:, 1], y[::-1].copy()[::-1]]
    assert {lh.log_likelihood(model, form) for form in forms} == {lh.log_likelihood(model, y)}
    holed = lh.log_likelihood(model, [1, np.nan, 2])
    assert lh.log_likelihood(model, [1, None, 2]) == holed
    assert lh.log_likelihood(model, np.ma.array([1, 7, 2], mask=[0, 1, 0])) == holed


@pytest.mark.parametrize("index", [0, 1234, 4999])
def test_impossible_data_is_found_in_any_lane(index, layout):
    model = lh.HMM([[0.9, 0.1], [0.2, 0.8]], lh.Categorical([[0.5, 0.5, 0], [0.1, 0.9, 0]]))
    y = lh.sample(model, 5000, seed=0)[1]
    y[[index, -1]] = 2
    assert lh.log_likelihood(model, y) == -np.inf
    assert lh.log_likelihood(model, [y, np.array([0, 1])])[1] == pytest.approx(lh.log_likelihood(model, [0, 1]))
    for function in lh.filter, lh.smooth, lh.viterbi:
        with pytest.raises(lh.ImpossibleDataError, match=f"at index {index} "):
            function(model, y)
