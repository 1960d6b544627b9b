"""Saving and loading."""

import json
from pathlib import Path

import pytest

import examples
import leanhmm as lh

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("family", examples.FAMILIES)
def test_the_round_trip_is_exact(family, sparse, tmp_path):
    model = examples.model("rare", family, n=6, sparse=sparse)
    for original in model, lh.reduce(model, partition=[0, 1, 2, 0, 1, 2]).model:
        lh.save(original, tmp_path / "model.json")
        loaded = lh.load(tmp_path / "model.json")
        assert loaded == original
        assert type(loaded.transition) is type(original.transition)


def test_version_1_files_open():
    plain = lh.HMM([[0.9, 0.1], [0.2, 0.8]], lh.Gaussian([0, 3], [1, 0.5]), [0.5, 0.5])
    assert lh.load(STORED / "v1-hmm.json") == plain
    lumped = lh.load(STORED / "v1-lumped-sparse.json")
    assert lumped.transition.toarray().tolist() == [[0.75, 0.25], [1, 0]]
    assert lumped.emission == lh.Poisson([1, 2, 9])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_an_editor(encoding, tmp_path):
    (tmp_path / "m.json").write_text((STORED / "v1-hmm.json").read_text(), encoding, newline="\r\n")
    assert lh.load(tmp_path / "m.json") == lh.load(STORED / "v1-hmm.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "version 99, newer"),
        ({"version": "1"}, "format version"),
        ({"format": "other"}, "not a leanhmm model"),
        ({"intial": [1]}, "unknown field `intial`"),
        ({"initial": [1, 1, 1]}, "initial sums to 3"),
        ({"emission": {"family": "poisson", "means": [1]}}, "does not have the fields"),
        ({"emission": {"family": []}}, "family"),
        ({"partition": [0, 0, 0]}, "shape"),
        ({"transition": {"shape": [10**12, 10**12], "origins": [0], "targets": [0], "values": [1]}}, "shape"),
        ({"transition": {"shape": [2, 3], "origins": [0, 1], "targets": [0, 3], "values": [1, 1]}}, r"targets\[1\]"),
    ],
)
def test_a_damaged_file_names_its_fault(change, message, tmp_path):
    fields = json.loads((STORED / "v1-lumped-sparse.json").read_text())
    (tmp_path / "m.json").write_text(json.dumps(fields | change))
    with pytest.raises(lh.InputError, match=f"m.json: .*{message}"):
        lh.load(tmp_path / "m.json")


def test_every_truncation_is_refused(tmp_path):
    text = (STORED / "v1-hmm.json").read_bytes().strip()
    for length in range(len(text)):
        (tmp_path / "m.json").write_bytes(text[:length])
        with pytest.raises(lh.InputError, match=r"m\.json"):
            lh.load(tmp_path / "m.json")
