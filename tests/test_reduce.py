"""Approximate reduction."""

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from pytest import approx

import chains
import examples
import leanhmm as lh
from leanhmm.reduction.partitions import by_first_state
from reference import partitions


def test_states_with_the_same_future_are_merged_without_loss():
    blocks = np.array([0, 1, 0, 2, 1, 2, 0])
    rows = np.random.default_rng(0).dirichlet(np.ones(7), 3)
    reduction = lh.reduce(lh.HMM(rows[blocks], lh.Gaussian(np.arange(7), 0.5)), n_states=3)
    assert np.array_equal(reduction.partition, blocks)
    assert reduction.error < 1e-12


@pytest.mark.parametrize("kind", examples.CHAINS)
@pytest.mark.parametrize("options", [{}, {"weights": "uniform", "objective": "timescales"}])
def test_every_size_gives_a_valid_model(kind, options):
    hmm = examples.model(kind, n=5, sparse=True)
    matrix = hmm.transition.toarray()
    for model in hmm, lh.MarkovChain(matrix), lh.MarkovChain.from_rates(matrix * (1 - np.eye(5))):
        for size in 1, 3, 5:
            reduction = lh.reduce(model, size, **options)
            assert reduction.model.n_states == size == len(set(reduction.partition))
            totals = reduction.model.transition.toarray().sum(axis=1)
            np.testing.assert_allclose(totals, not getattr(model, "continuous", False), atol=1e-12)
            assert 0 <= reduction.error < np.inf
        assert reduction.error == 0


def information(joint):
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    return scipy.special.rel_entr(joint, independent).sum()


@pytest.mark.parametrize("kind", ["dense", "banded", "scattered"])
def test_a_small_chain_gets_its_best_partition_and_true_figures(kind):
    matrix = examples.matrix(kind, 8, np.random.default_rng(1))
    chain = lh.MarkovChain(matrix)
    joint = chain.stationary()[:, None] * matrix
    gathers = (np.eye(3)[blocks] for blocks in partitions(8) if max(blocks) == 2)
    least = information(joint) - max(information(gather.T @ joint @ gather) for gather in gathers)
    reduction = lh.reduce(chain, 3)
    assert reduction.error == approx(least, abs=1e-10)
    gather, small = np.eye(3)[reduction.partition], reduction.model.transition.toarray()
    assert reduction.residual == approx(np.linalg.norm(matrix @ gather - gather @ small))
    for steps in 1, 2, 30:
        gaps = np.linalg.matrix_power(matrix, steps) @ gather - gather @ np.linalg.matrix_power(small, steps)
        assert np.abs(gaps).sum(axis=1).max() / 2 <= reduction.bound(steps) + 1e-12
    assert reduction.bound(1) == approx(np.abs(matrix @ gather - gather @ small).sum(axis=1).max() / 2)
    uniform = lh.reduce(chain, partition=reduction.partition, weights="uniform")
    assert uniform.residual <= reduction.residual
    assert uniform.error >= reduction.error


@pytest.mark.parametrize(("n", "m"), [(30, 4), (200, 12), (300, 70)])
def test_planted_blocks_are_recovered(n, m):
    matrix, blocks = chains.nearly_lumpable(n, m, seed=n, noise=0.5, stay=0.5)
    for shifted in matrix, np.eye(m)[(blocks + 1) % m][:, blocks] @ matrix:  # The second cycles through its blocks.
        assert np.array_equal(lh.reduce(lh.MarkovChain.from_counts(shifted), m).partition, by_first_state(blocks))


def test_planted_blocks_of_a_sparse_chain():
    chain, blocks = chains.sparse_blocks(4000, 5, degree=12)
    assert np.array_equal(lh.reduce(chain, 5).partition, by_first_state(blocks))


def test_the_curve_falls_and_a_tolerance_takes_the_smallest_size():
    chain = lh.MarkovChain(chains.nearly_lumpable(20, 4, noise=1)[0])
    curve = lh.error_curve(chain)
    assert curve.sizes.tolist() == list(range(1, 21))
    assert np.all(np.diff(curve.errors) <= 1e-12)
    assert lh.reduce(chain, tolerance=curve.errors[3] * 1.001).model.n_states == 4
    assert lh.reduce(chain, tolerance=0).model.n_states == 20


def test_a_reducible_chain_keeps_its_labels_and_their_probabilities():
    n = 60
    steps = scipy.sparse.diags_array([np.r_[np.ones(n - 2), 0], np.r_[0, np.full(n - 2, 1.1)]], offsets=[-1, 1])
    chain = lh.MarkovChain.from_counts(steps, {"init": np.arange(n) == 5, "won": np.arange(n) == n - 1})
    reduction = lh.reduce(chain, 6)
    assert np.count_nonzero(reduction.partition == reduction.partition[-1]) == 1
    assert reduction.error > 0.5
    assert reduction.reach["won"] == approx([chain.reach_probability("won")] * 2)
    with pytest.raises(lh.InputError, match="2 kinds of state"):
        lh.reduce(chain, 1)
    with pytest.raises(lh.InputError, match="keep= holds apart"):
        lh.reduce(chain, partition=np.arange(n) // 2, keep="won")


def test_an_hmms_error_is_its_loss_on_long_data():
    model = examples.levels([0, 1, 2, 3], std=0.5, stay=0.8)
    reduction, y = lh.reduce(model, 2), lh.sample(model, 1_000_000, seed=9)[1]
    lost = (lh.log_likelihood(model, y) - lh.log_likelihood(reduction.model, y)) / len(y)
    assert reduction.partition.tolist() == [0, 0, 1, 1]
    assert reduction.error == approx(lost, abs=4 * reduction.standard_error)
    assert 0 < reduction.standard_error < 0.02 * lost


def test_lumping_separately_multiplies_the_averages():
    model, blocks = examples.model("dense", "categorical", n=4, seed=2), np.array([0, 1, 0, 1])
    gather, small = np.eye(2)[blocks], lh.reduce(model, partition=blocks, weights="uniform", separately=True).model
    averages = (gather.T @ model.transition.toarray() @ gather / 2) * (gather.T @ model.emission.probs / 2).T[:, None]
    np.testing.assert_allclose(lh.symbol_matrices(small), averages, atol=1e-15)


def test_alanine_dipeptide(data):
    chain = lh.load(data / "md/ala2_tProb.mtx")
    assert lh.reduce(chain, 5).error <= 0.167
    assert lh.reduce(chain, 5, objective="timescales").timescales.after[0] > 14.82  # What PCCA+ keeps.
    assert lh.reduce(chain, partition=np.loadtxt(data / "md/ala2_MacroMapping.dat")).error == approx(0.189, abs=5e-4)


def test_the_command_reports_progress_and_result(run, monkeypatch, capsys):
    lh.save(lh.MarkovChain(chains.nearly_lumpable(12, 3)[0], {"far": np.arange(12) == 3}), "c.json")
    assert "reaching far: 1 becomes 1" in run("reduce", "c.json", "--tolerance", 0.05, "-o", "small.json")
    assert len(run("reduce", "c.json", "--curve").splitlines()) == 12
    monkeypatch.setenv("LEANHMM_PROGRESS", "1")
    lh.reduce(lh.load("c.json"), 3)
    assert "Reducing" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give"),
        ({"n_states": 4}, "only 3 states"),
        ({"n_states": 0}, "from 1"),
        ({"partition": [0, 1]}, "each of the 3 states"),
        ({"partition": [0, 2, 2]}, "block 1 of partition is empty"),
        ({"partition": [0, 0.5, 1]}, r"partition\[1\]"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(lh.InputError, match=message):
        lh.reduce(examples.model(), **options)
