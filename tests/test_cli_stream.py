"""`leanhmm stream`, in real pipes and under real signals."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import examples
import leanhmm as lh

TRUTH = examples.levels([0, 1], std=0.4)
Y = lh.sample(TRUTH, 150_000, seed=0)[1].round(4)


@pytest.fixture(autouse=True)
def files(run):
    lh.save(TRUTH, "truth.json")
    np.savetxt("y.csv", Y, "%.4f")
    np.savetxt("short.csv", Y[:300], "%.4f")


def start(arguments):
    command = [sys.executable, "-m", "leanhmm", "stream", *arguments.split()]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def table(text):
    return np.loadtxt(text.splitlines()[1:], delimiter=",")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_each_line_is_answered_at_once_and_a_signal_saves(number):
    with start("--model truth.json --format jsonl --checkpoint c.json") as process:
        print("time,value", file=process.stdin, flush=True)
        for t, value in enumerate([0.1, 1.2, 0.9]):
            print(f"{t},{value}", file=process.stdin, flush=True)
            row = json.loads(process.stdout.readline())
            assert (row["sample"], row["state"]) == (t, round(value))
        process.send_signal(number)
        assert process.wait() == 128 + number
        assert "Traceback" not in process.stderr.read()
    assert lh.load("c.json").n_samples == 3


def test_killed_and_started_again_it_ends_as_an_unbroken_run(run):
    options = "y.csv --states 2 --every 0 --checkpoint"
    unbroken = table(run("stream", *options.split(), "a.json"))
    with start(f"{options} b.json") as process:
        for _ in range(20_000):
            process.stdout.readline()
        process.kill()
    resumed = table(run("stream", *options.split(), "b.json"))
    assert 130_000 <= len(resumed) < len(Y)
    np.testing.assert_allclose(resumed, unbroken[-len(resumed) :], atol=1e-9)
    assert lh.load("a.json").model == lh.load("b.json").model


def test_a_closed_pipe_ends_it_quietly():
    with start("y.csv --model truth.json --checkpoint c.json") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait() == 0
        assert not process.stderr.read().replace("leanhmm: compiling", "#").partition("#")[0]
    assert lh.load("c.json").n_samples > 0


def test_a_malformed_line_is_named_and_nothing_is_lost(run):
    lines = Path("y.csv").read_text().splitlines()
    Path("bad.csv").write_text("\n".join([*lines[:70_000], "oops", *lines[70_001:]]))
    with pytest.raises(SystemExit, match="line 70001: 'oops'"):
        run("stream", "bad.csv", "-m", "truth.json", "--checkpoint", "c.json")
    assert lh.load("c.json").n_samples == 70_000
    run("stream", "bad.csv", "--skip-bad", "--checkpoint", "c.json", "-o", "m.json")
    assert lh.load("c.json").n_samples == len(Y)
    assert lh.load("m.json").emission.means == pytest.approx([0, 1], abs=0.01)


def test_samples_before_a_value_that_the_model_refuses_are_kept(run):
    Path("counts.csv").write_text("1\n2\n3\n4\n2.5\n1\n")
    with pytest.raises(SystemExit, match=r"2\.5 at index 4"):
        run("stream", "counts.csv", "-n", 2, "--family", "poisson", "--checkpoint", "c.json")
    assert lh.load("c.json").n_samples == 4


def test_filtering_without_learning(run):
    options = "-m", "truth.json", "--no-learn"
    first = table(run("stream", "short.csv", *options, "--checkpoint", "c.json"))
    rest = table(run("stream", "y.csv", *options, "--checkpoint", "c.json"))
    np.testing.assert_allclose(np.vstack([first, rest])[:, 2:], lh.filter(TRUTH, Y), atol=1e-9)
    lagged = table(run("stream", "short.csv", *options, "--lag", 80))
    np.testing.assert_allclose(lagged[:, 2:], lh.smooth(TRUTH, Y[:300]), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("other.csv --checkpoint c.json", "does not begin with the 300 samples"),
        ("short.csv -n 3 --checkpoint c.json", "made with --states 2"),
        ("short.csv --checkpoint truth.json", "not a checkpoint"),
        ("short.csv -n 2 --checkpoint short.csv", "would overwrite"),
        ("short.csv", "give --states"),
    ],
)
def test_mistakes_change_no_file(run, arguments, message):
    run("stream", "short.csv", "-n", 2, "--checkpoint", "c.json")
    np.savetxt("other.csv", Y[1:900])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(SystemExit, match=message):
        run("stream", *arguments.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_stalled_reader_does_not_hold_up_a_signal():
    with start("y.csv --model truth.json --checkpoint c.json") as process:
        process.stdout.read(1000)
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM
    assert lh.load("c.json").n_samples > 0
