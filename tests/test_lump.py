"""Exact lumping, against brute force and closed forms."""

import numpy as np
import pytest
import scipy.sparse
from pytest import approx

import chains
import example1
import examples
import leanhmm as lh
from leanhmm.reduction.partitions import by_first_state
from reference import partitions


def matrices(model):
    matrix = model.transition.toarray()
    if isinstance(model, lh.MarkovChain):
        return [matrix]
    if isinstance(model.emission, lh.Categorical):
        return [matrix * column for column in model.emission.probs.T]
    return [matrix * row for row in np.exp(model.emission.log_density(np.arange(8)))]


def obviously_lumpable(model, partition):
    sent = np.hstack([matrix @ np.eye(max(partition) + 1)[partition] for matrix in matrices(model)])
    return np.allclose(sent, sent[[partition.index(block) for block in partition]], rtol=0, atol=1e-11)


def small_model(kind, seed):
    """Few distinct weights, so that lumpings are common."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(2, 7))
    rows = rng.multinomial(rng.choice([1, 2, 3]), np.ones(n) / n, n)
    matrix = (rows / rows.sum(axis=1, keepdims=True))[rng.integers(n, size=n) if seed % 2 else np.arange(n)]
    if kind == "discrete":
        return lh.MarkovChain(matrix)
    if kind == "continuous":
        return lh.MarkovChain.from_rates(0.7 * rows * (1 - np.eye(n)))
    levels = rng.integers(3, size=n)
    emission = lh.Gaussian(levels, 1) if kind == "gaussian" else lh.Categorical(np.c_[levels, 2 - levels] / 2)
    return lh.HMM(matrix, emission, rng.dirichlet(np.ones(n)))


@pytest.mark.parametrize("kind", ["discrete", "continuous", "gaussian", "categorical"])
def test_all_three_functions_match_brute_force(kind):
    for seed in range(25):
        model = small_model(kind, seed)
        candidates = partitions(model.n_states)
        true = [partition for partition in candidates if obviously_lumpable(model, partition)]
        assert sorted(partition.tolist() for partition in lh.lumpings(model)) == true
        assert sorted(found.tolist() for found in lh.lumpings(model, 2)) == [one for one in true if max(one) == 1]
        for partition in [*true[:8], *candidates[::19]]:
            assert bool(lh.is_lumpable(model, partition)) == (partition in true)
        keep = np.arange(model.n_states) == 0
        assert lh.lump(model, keep).partition.tolist() == min((one for one in true if one.count(0) == 1), key=max)


def ring(n):
    return np.roll(np.eye(n), 1, axis=1)


@pytest.mark.parametrize(
    ("matrix", "count"),
    [
        (ring(4), 3),
        (ring(6), 4),
        ((ring(6) + ring(6).T) / 2, 13),
        (np.full((5, 5), 0.2), 52),
        (np.eye(4), 15),
        ((np.arange(8) // 2 == np.arange(8)[:, None] % 4) / 2, 40),
        (np.kron([[0.7, 0.3], [0.05, 0.95]], [[0.2, 0.8], [0.4, 0.6]]), 4),
        (np.array([[1, 2, 3, 4], [2, 1, 5, 2], [5, 1, 3, 1], [2, 4, 2, 2]]) / 10, 3),
        (np.array([[1, 2, 5, 2], [4, 3, 1, 2], [2, 4, 2, 2], [1, 2, 3, 4]]) / 10, 3),
        (np.array([[2, 1, 1], [2, 0, 2], [1, 1, 2]]) / 4, 3),
        (np.array([[1, 2, 7], [3, 3, 4], [6, 4, 0]]) / 10, 2),
    ],
)
def test_known_numbers_of_lumpings(matrix, count):
    assert len(list(lh.lumpings(lh.MarkovChain(matrix)))) == count


def test_a_search_past_the_limit_is_refused_at_once():
    search = lh.lumpings(lh.MarkovChain(np.eye(60)))
    assert not next(search).any()
    with pytest.raises(lh.InputError, match="block of 60 states"):
        next(search)


def test_rounding_hides_no_lumping():
    chain = lh.MarkovChain([[0.1, 0.2, 0.7], [0.3, 0, 0.7], [0.25, 0.25, 0.5]], {"apart": [0, 0, 1]})
    assert lh.lump(chain).model.transition.toarray() == approx(np.array([[0.3, 0.7], [0.5, 0.5]]))


def test_a_sum_of_very_many_terms_equals_a_single_one():
    n = 300_002
    origins, targets = np.r_[np.zeros(n - 2, int), np.arange(1, n)], np.r_[np.arange(2, n), np.full(n - 1, 2)]
    matrix = scipy.sparse.csr_array(
        (np.r_[np.full(n - 2, 0.3 / (n - 2)), 0.3, np.zeros(n - 2)], (origins, targets)), (n, n)
    )
    assert lh.lump(lh.MarkovChain.from_rates(matrix), np.arange(n) > 1).model.n_states == 2


@pytest.mark.parametrize(("rare", "failed"), [(1e-10, 1), (1e-13, 5000), (1e-200, 5000)])
def test_rare_events_are_never_merged(rare, failed):
    matrix = scipy.sparse.eye_array(3 + failed, format="lil")
    matrix[:3, :4] = [[0, 0.5, 0.5, 0], [0, 1 - rare, 0, rare], [0, 0, 1 - 5 * rare, 5 * rare]]
    small = lh.lump(lh.MarkovChain(matrix, {"failed": np.arange(3 + failed) > 2})).model
    assert small.n_states == 4
    assert small.reach_probability("failed", within=1000, start=0) == approx(999 * 3 * rare, rel=1e-6)


def test_a_long_cascade_of_rare_differences():
    chain = chains.rare_path(400_000)
    assert lh.lump(chain).model.n_states > chain.n_states - 5


def test_a_continuous_quotient_keeps_its_rates():
    one = np.array([[-2, 2], [6, -6]])
    both = lh.MarkovChain.from_rates(np.kron(one, np.eye(2)) + np.kron(np.eye(2), one))
    assert lh.lump(both, keep=[0, 1, 1, 2]).model.generator.toarray().tolist() == [[-4, 4, 0], [6, -8, 2], [0, 12, -12]]


def by_repeated_signatures(chain):
    blocks = chain.labels["goal"].astype(int)
    while True:
        sent = (chain.transition @ scipy.sparse.csr_array(np.eye(blocks.max() + 1)[blocks])).toarray()
        finer = by_first_state(np.column_stack([blocks, sent.round(9) + 0.0]))
        if finer.max() == blocks.max():
            return finer
        blocks = finer


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("family", chains.FAMILIES)
def test_larger_chains_in_any_numbering(family, continuous, monkeypatch):
    monkeypatch.setattr("leanhmm.reduction.refinement.block_rows._EDGES_FOR_A_THREAD", 1000)
    chain = chains.FAMILIES[family](500 if family == "long path" else 12_000)
    order = np.random.default_rng(0).permutation(chain.n_states)
    matrix, labels = chain.transition[order][:, order], {name: mask[order] for name, mask in chain.labels.items()}
    shuffled = lh.MarkovChain(matrix, labels)
    if continuous:
        shuffled = lh.MarkovChain.from_rates(3 * (matrix - scipy.sparse.eye_array(len(order))), labels)
    reduction = lh.lump(shuffled)
    assert np.array_equal(reduction.partition, by_repeated_signatures(shuffled))
    assert np.array_equal(reduction.partition, by_first_state(lh.lump(chain).partition[order]))
    assert reduction.model.distribution(7) == approx(np.bincount(reduction.partition, shuffled.distribution(7)))


def test_what_is_kept():
    labels, rewards = {"init": [1, 0, 0, 0], "a": [0, 0, 0, 1]}, {"cost": [0.1 + 0.2, 0.3, 1, 1]}
    chain = lh.MarkovChain(np.eye(4), labels, rewards)
    keeps = [None, "a", ["cost"], ["init"], [], ["x", "y", "x", "y"]]
    expected = [[0, 0, 1, 2], [0, 0, 0, 1], [0, 0, 1, 1], [0, 1, 1, 1], [0, 0, 0, 0], [0, 1, 0, 1]]
    assert [lh.lump(chain, keep).partition.tolist() for keep in keeps] == expected
    small = lh.lump(chain).model
    assert (small.labels["init"].tolist(), small.rewards["cost"].tolist()) == ([1, 0, 0], approx([0.3, 1, 1]))
    with pytest.raises(lh.InputError, match="no label or reward 'b'"):
        lh.lump(chain, "b")
    with pytest.warns(UserWarning, match="lumps to one state.*lumpings.*reduce"):
        assert lh.lump(lh.MarkovChain(np.eye(3))).model.n_states == 1


def test_many_labels():
    labels = {str(bit): np.arange(200) % 70 == bit for bit in range(70)}
    assert lh.lump(lh.MarkovChain(np.eye(200), labels)).model.n_states == 70


def test_example_1_lumps_to_8_blocks():
    reduction, y = lh.lump(example1.model()), [0, 3, 1, 2, 2, 0, 3, 1]
    assert np.array_equal(reduction.partition, example1.BLOCKS)
    assert lh.log_likelihood(reduction.model, y) == approx(-11.000592056111145, abs=1e-10)
    assert lh.filter(reduction.model, y)[-1, :3] == approx([0.0017937638, 0.0058130436, 0.8355770445], abs=1e-10)
    assert lh.smooth(reduction.model, y)[0, :3] == approx([0.8763949169, 0.0535830754, 0.0002660378], abs=1e-10)


@pytest.mark.parametrize("family", examples.FAMILIES)
def test_a_lumped_hmm_gives_the_same_answers_from_any_start(family, monkeypatch):
    monkeypatch.setattr("leanhmm.reduction.moves._ENTRIES_AT_ONCE", 1)
    rng = np.random.default_rng(1)
    # Each of 6 kinds of state comes twice, and pairs of kinds that emit differently share a row.
    kinds = np.repeat(np.arange(6), 2)
    share = rng.random((12, 6))
    matrix = rng.dirichlet(np.ones(6), 3)[kinds // 2][:, kinds] * np.dstack([share, 1 - share]).reshape(12, 12)
    model = lh.HMM(matrix, examples.emission(family, 6, rng).take(kinds), rng.dirichlet(np.ones(12)))
    reduction, y = lh.lump(model), examples.rough_data(model, 500, 0)
    assert np.array_equal(reduction.partition, kinds // 2)
    assert lh.log_likelihood(reduction.model, y) == approx(lh.log_likelihood(model, y), rel=1e-10)
    for infer in lh.filter, lh.smooth:
        np.testing.assert_allclose(infer(reduction.model, y), infer(model, y) @ np.eye(3)[kinds // 2], atol=1e-10)
    assert lh.lump(reduction.model).model.n_states == 3


def test_a_failure_is_located_and_one_sequence_can_pass():
    result = lh.is_lumpable(lh.MarkovChain([[0.1, 0.2, 0.7], [0.3, 0.3, 0.4], [0.6, 0.4, 0]]), [0, 0, 1])
    assert (result.difference, set(result.states)) == (approx(0.3), {0, 1})
    matrix = [[0.8, 0, 0.2], [0, 0.8, 0.2], [0.25, 0.25, 0.5]]
    model = lh.HMM(matrix, lh.Categorical([[0.7, 0.1, 0.2], [0.1, 0.7, 0.2], [0.5, 0.4, 0.1]]))
    assert "block 0, emitting symbol" in repr(lh.is_lumpable(model, [0, 0, 1]))
    assert lh.is_lumpable(model, [0, 0, 1], [2, np.nan, 2])
    assert "value 1 at index 2" in repr(lh.is_lumpable(model, [0, 0, 1], [2, 2, 1]))


@pytest.mark.parametrize(
    ("name", "everything", "label", "one_label", "published"),
    [
        ("die.tra", (13, 20), "one", (5, 8), 1 / 6),
        ("crowds5_5.tra", (334, 546), "observe0Greater1", (65, 105), None),
        ("cluster2.drn", (147, 569), "premium", (147, 569), None),
        ("prism_dice.tra", (8, 13), "six", (5, 8), 1 / 6),
        ("prism_cluster.tra", (147, 569), "premium", (147, 569), None),
        ("brp_64_5.tra.gz", (2635, 3723), "target", (2633, 3721), 4.482058786e-8),
        ("crowds_5_10.tra.gz", (121, 169), "target", (81, 121), 0.10478679),
        ("nand_20_1.tra.gz", (39_982, 60_852), "target", (39_982, 60_852), 0.28641904),
        ("herman13.tra.gz", (190, 12_857), "stable", (190, 12_857), 1),
    ],
)
def test_public_models(data, name, everything, label, one_label, published):
    chain = lh.load(data / "model_checking" / name)
    for keep, size in (None, everything), (label, one_label):
        small = lh.lump(chain, keep).model
        assert (small.n_states, small.n_transitions) == size
        assert small.reach_probability(label) == approx(published or chain.reach_probability(label), rel=1e-7)
