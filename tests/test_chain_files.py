"""The files of PRISM, Storm and Matrix Market."""

from pathlib import Path

import numpy as np
import pytest

import chains
import leanhmm as lh
from leanhmm.io.series import read_series

pytestmark = pytest.mark.usefixtures("run")  # For its temporary folder.

MATRIX = np.array([[0, 1 / 3, 2 / 3], [1e-30, 0.5, 0.5], [0, 0, 1]])
LABELS, REWARDS = {"init": [1, 0, 0], "goal": [0, 0, 1]}, {"cost": [1.5, 0, -2], "time": [0, 1, 0]}
CHAINS = lh.MarkovChain(MATRIX, LABELS, REWARDS), lh.MarkovChain.from_rates(np.triu(7 * MATRIX, 1), LABELS, REWARDS)
DRN = "@type: {}\n@parameters\n{}\n@reward_models\n\n@nr_states\n{}\n@model\n"
MTX = "%%MatrixMarket matrix coordinate real general\n"


def loaded(name, text, **options):
    Path(name).write_text(text)
    return lh.load(name, **options)


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("dialect", ["storm", "prism"])
@pytest.mark.parametrize("suffix", [".tra", ".tra.gz", ".drn", ".drn.xz", ".mtx", ".mtx.bz2", ".json", ".npz"])
def test_the_round_trip_is_exact(chain, dialect, suffix):
    lh.save(chain, f"c{suffix}", dialect=dialect)
    assert lh.load(f"c{suffix}") == chain


def test_a_large_chain_is_read_in_bulk_and_saved_compactly():
    chain = chains.planted(400_000, 20)
    for name in "c.tra", "c.model":
        lh.save(chain, name)
        assert lh.load(name) == chain
    assert Path("c.model").stat().st_size < Path("c.tra").stat().st_size / 3
    lines = Path("c.tra").read_text().splitlines()
    for line, message in ("7 8 nan", "must be finite"), ("7 -8 1", "out of range"), ("7 8 x", "not a number"):
        with pytest.raises(lh.InputError, match=f"line 300001: .*{message}"):
            loaded("c.tra", "\n".join([*lines[:300_000], line, *lines[300_001:]]))
    Path("c.model").write_bytes(Path("c.model").read_bytes()[:-500])
    with pytest.raises(lh.InputError, match="damaged"):
        lh.load("c.model")


def test_a_version_1_chain_opens():
    for name in "v1-chain.json", "v1-chain.npz":
        assert lh.load(Path(__file__).parent / "stored" / name) == CHAINS[1]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tra", "\ufeffDTMC\r\n0\t0\t.25\r\n0 1 7.5e-1\r\n\r\n1 1 1"),
        ("a.tra", "# Transitions (DTMC)\n2 4\n0 1 0.5 a\n0 0 1/4\n# a comment\n0 1 0.25 b\n1 1 1\n"),
        ("a.tra", "2 3\n0 0.25:0 0.75:1:go\n1 1:1\n"),
        (
            "a.drn",
            "// c\n" + DRN.format("DTMC", "", 2) + "state 0\naction 0\n0 : 1/4\n1:3/4\nstate 1\naction 0\n1 : 1\n",
        ),
        ("a.mtx", "%%MatrixMarket matrix array real general\n2 2\n.25\n0\n.75\n1\n"),
        ("a.mtx", "%%MatrixMarket matrix coordinate integer general\n2 2 3\n1 1 2\n1 2 6\n2 2 9\n"),
    ],
)
def test_other_spellings(name, text):
    assert loaded(name, text).transition.toarray().tolist() == [[0.25, 0.75], [0, 1]]


def test_drn_labels_placeholders_and_action_rewards():
    header = "@type: CTMC\n@placeholders\n$0 : 4\n@reward_models\nr \n@nr_states\n2\n@model\n"
    chain = loaded(
        "a.drn", header + 'state 0 !4 [1] init "a b"\naction 0 [2]\n1 : $0\nstate 1 !1 [0]\naction 0\n1 : 1\n'
    )
    assert (list(chain.labels), chain.rewards["r"].tolist()) == (["init", "a b"], [9, 0])
    assert chain.generator.toarray().tolist() == [[-4, 4], [0, 0]]


def test_rates_must_be_declared():
    with pytest.raises(lh.InputError, match=r"line 2: .*--continuous"):
        loaded("a.tra", "2 2\n0 1 3\n1 0 5\n")
    assert lh.load("a.tra", continuous=True).generator[1, 0] == 5


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tra", "", "empty"),
        ("a.tra", "mdp\n0 0 1 1\n", "line 1: .*MDP"),
        ("a.tra", "# x\n2 3 4\n", "line 2: .*MDP"),
        ("a.tra", "dtmc\n0 0 p\n", "line 2: .*Parametric"),
        ("a.tra", "dtmc\n0 0 .5\n0 1 .5\n", "line 3: state 1 has no transitions"),
        ("a.tra", "dtmc\n0 0 1\n1 0 .5\n", "line 3: .*sum to 0.5"),
        ("a.tra", "dtmc\n0 2000000000 1\n", "line 2: .*out of range"),
        ("a.tra", "dtmc\n0 0 1\n1 1\n", "line 3: expected"),
        ("a.tra", "2 3\n0 0 1\n1 1 1\n", "line 1: .*cut short"),
        ("a.tra", "2 2\n0 0 1\n1 2 1\n", "line 3: .*out of range"),
        ("a.tra", "99999999999999 1\n0 0 1\n", "line 1: a chain may have"),
        ("a.tra", "2000000000 1\n0 0 1\n", "line 1: .*cannot have only"),
        ("a.drn", DRN.format("MDP", "", 1), "line 1: .*MDP"),
        ("a.drn", DRN.format("DTMC", "p q", 1), "line 2: parametric"),
        ("a.drn", DRN.format("DTMC", "", 2 * 10**9) + "state 0\naction 0\n0 : 1\n", "line 11: .*cut short"),
        ("a.drn", DRN.format("DTMC", "", 1) + "state 0\naction 0\n1 : 1\n", "line 11: '1' is not a state"),
        ("a.drn", DRN.format("CTMC", "", 1) + "state 0 !3\naction 0\n0 : 1\n", "line 9: .*exit rate"),
        ("a.mtx", MTX + "2000000000 2000000000 1\n1 1 1\n", "line 2"),
        ("a.mtx", MTX + "2 2 99999999999\n1 1 1\n", "line 2"),
        ("a.mtx", MTX + "2 2 2\n1 1 1\n", "Truncated"),
        ("a.mtx", MTX + "2 2 2\n1 1 1\n3 1 1\n", "Line 4"),
        ("a.mtx", MTX + "2 2 2\n1 1 1\n1 2 1\n", "transpose"),
        ("a.mtx", MTX + "2 2 2\n1 1 1\n2 2 .9\n", "row 2 sums to 0.9"),
        ("a.mtx", "", "Matrix Market"),
    ],
)
def test_bad_files(name, text, message):
    with pytest.raises(lh.InputError, match=f"{name}.*{message}"):
        loaded(name, text)


@pytest.mark.parametrize(
    ("labels", "message"),
    [("#DECLARATION\na\n", "cut short"), ("#DECLARATION\na\n#END\n1 a\n", "line 4"), ('0="a"\n0: 1\n', "not declared")],
)
def test_bad_labels(labels, message):
    Path("a.lab").write_text(labels)
    with pytest.raises(lh.InputError, match=f"a.lab.*{message}"):
        loaded("a.tra", "dtmc\n0 0 1\n")


def test_stale_rewards_are_not_left_to_be_read():
    lh.save(CHAINS[0], "c.tra")
    with pytest.raises(lh.InputError, match=r"c1\.srew"):
        lh.save(lh.MarkovChain(np.eye(3)), "c.tra")
    assert lh.load("c.tra") == CHAINS[0]


def test_the_reduce_command(run):
    chain = chains.product(500)
    lh.save(chain, "big.tra")
    assert "Reduced 64 states to 7" in run("reduce", "big.tra", "-o", "small.tra")
    assert np.array_equal(read_series("small.blocks.csv", "block"), lh.lump(chain).partition)
    assert lh.load("small.tra") == lh.lump(chain).model
    assert "7 states" in run("show", "small.tra")
    with pytest.raises(SystemExit, match=r"big\.lab would overwrite"):
        run("reduce", "big.tra", "-o", "big.mtx")


@pytest.mark.parametrize("chain", [*CHAINS, lh.MarkovChain(MATRIX)])
def test_storm_loads_what_we_write(chain):
    stormpy = pytest.importorskip("stormpy")
    lh.save(chain, "c.tra"), lh.save(chain, "c.drn")
    for model in stormpy.build_model_from_explicit("c.tra", "c.lab"), stormpy.build_model_from_drn("c.drn"):
        assert model.nr_states == 3
        assert set(chain.labels) <= model.labeling.get_labels()
    assert set(model.reward_models) == set(chain.rewards)
