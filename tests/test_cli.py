"""The command line."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import examples
import leanhmm as lh
from leanhmm.io.series import read_series


@pytest.fixture
def recording(run):
    lh.save(examples.levels([0, 1, 2], std=0.2), "truth.json")
    run("sample", "truth.json", "--length", 5000, "-o", "y.csv.gz")
    return read_series("y.csv.gz", "state")


def test_the_demo(run):
    assert "Reduced 4 states to 2" in run("demo", "-o", "demo.html")
    assert Path("demo.html").read_text().count("<img") >= 5


@pytest.mark.parametrize("options", [[], ["--online"]])
def test_the_main_job(run, recording, options):
    assert "5,000 samples" in run("fit", "y.csv.gz", "--column", "value", "--states", 3, *options, "-o", "m.json")
    for method in "smooth", "viterbi", "filter":
        run("decode", "m.json", "y.csv.gz", "--column", 1, "--method", method, "-o", "s.csv")
        assert np.mean(read_series("s.csv", "state") == recording) > 0.99
    assert "nats a step" in run("reduce", "m.json", "--states", 2, "-o", "small.json")
    assert "2 states, lumped from 3" in run("show", "small.json")
    assert run("decode", "small.json", "y.csv.gz", "-c", 1, "--probabilities").startswith("state,p0,p1\n")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv -n 2", "absent.csv"),
        ("fit y.csv.gz -n 2", "value.*state"),
        ("fit y.csv.gz -n 2 -c 1 --family poisson -o truth.json", "y.csv.gz: the value .* is not a count"),
        ("fit y.csv.gz -n 2 -c 1 -o y.csv.gz", "would overwrite the input"),
        ("fit y.csv.gz -n 2 -c 1 -o absent/m.json", "folder does not exist"),
        ("decode truth.json y.csv.gz -c 1 -o ./truth.json", "would overwrite the input"),
        ("decode y.csv.gz truth.json", "not a leanhmm model"),
        ("reduce truth.json --states 7", "only 3 states"),
        ("reduce truth.json --partition a,b", "takes numbers"),
    ],
)
def test_an_error_is_one_message_and_changes_no_file(run, recording, command, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(SystemExit, match=message):
        run(*command.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_help_does_not_load_numba():
    result = subprocess.run([sys.executable, "-X", "importtime", "-m", "leanhmm", "--help"], capture_output=True)
    assert b"decode" in result.stdout
    assert b"numba" not in result.stderr


@pytest.mark.parametrize("options", [[], ["--online"]])
@pytest.mark.parametrize(
    ("name", "states", "least"), [("5ch_outfinaltest328", 6, 0.97), ("3ch_outfinaltest1", 4, 0.98)]
)
def test_open_channels_are_counted(run, data, name, states, least, options):
    file = data / "ion_channel" / f"{name}.csv.gz"
    run("fit", file, "--column", 2, "--states", states, *options, "-o", "m.json")
    run("decode", "m.json", file, "--column", 2, "-o", "s.csv")
    assert np.mean(read_series("s.csv", "state") == read_series(file, 3)) >= least
