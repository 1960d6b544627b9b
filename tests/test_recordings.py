"""Every series format, the tables that come out, and the pictures."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import examples
import leanhmm as lh
from leanhmm import plot

pytestmark = pytest.mark.usefixtures("run")  # For its temporary folder.

MODEL = examples.levels([0, 1], std=0.1)
STATES, Y = lh.sample(MODEL, 12_000, seed=0)
Y = np.where(np.arange(len(Y)) == 7, np.nan, Y.round(4))
FRAME = pd.DataFrame({"Time (s)": np.arange(len(Y)) / 500, "pA": Y})
WRITERS = {
    "a.csv.xz": lambda path: FRAME.to_csv(path, index=False),
    "a.txt": lambda path: FRAME.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-16"),
    "a.parquet": FRAME.to_parquet,
    "a.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "last.csv": lambda path: FRAME.iloc[:, ::-1].to_csv(path, index=False),
    "numbered.csv": FRAME.to_csv,
    "last.parquet": FRAME.iloc[:, ::-1].to_parquet,
    "last.npz": lambda path: np.savez(path, current=Y, time=FRAME["Time (s)"]),
    "a.npy": lambda path: np.save(path, FRAME.to_numpy()),
    "a.npz": lambda path: np.savez(path, time=FRAME["Time (s)"], current=Y),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_series_and_times(name, run):
    WRITERS[name](name)
    recording = lh.read(name)
    np.testing.assert_array_equal(recording.sequences, [Y])
    assert (recording.interval, recording.notice) == (0.002, None)
    lh.save(MODEL, "m.json")
    for output, read in ("s.csv", pd.read_csv), ("s.parquet", pd.read_parquet):
        run("decode", "m.json", name, "-o", output)
        np.testing.assert_allclose(read(output)[["time", "state"]], np.c_[FRAME["Time (s)"], STATES])


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx", ".npy", ".npz", ".abf", ".fa"])
@pytest.mark.parametrize("fault", ["empty", "binary", "cut"])
def test_a_bad_file_ends_in_one_line(suffix, fault, run):
    content = {
        "empty": b"",
        "binary": np.random.default_rng(0).bytes(5000),
        "cut": b"ABF2\x00\x00\x06\x02" + bytes(40),
    }[fault]
    if fault == "cut" and f"a{suffix}" in WRITERS:
        WRITERS[f"a{suffix}"](f"a{suffix}")
        content = Path(f"a{suffix}").read_bytes()[:3000]
    Path(f"b{suffix}").write_bytes(content)
    with pytest.raises(SystemExit, match=rf"\A[^\n]*b\{suffix}[^\n]*\Z"):
        run("fit", f"b{suffix}", "-n", 2)


def test_dates_uneven_steps_several_files_and_events(run):
    Path("d.csv").write_text("date,x\n2024-01-01,0\n2024-01-02,0\n2024-01-03,1\n2024-01-09,1\n2024-01-10,1\n")
    recording = lh.read(["d.csv", "d.csv"])
    assert (len(recording.sequences), recording.interval) == (2, 86_400)
    assert recording.notice.startswith("2 time step(s) differ from the usual 86400, the first at sample 3")
    lh.save(MODEL, "m.json")
    assert run("decode", "m.json", "d.csv", "d.csv", "--events").splitlines()[2] == "0,1,2024-01-03,259200,2,3"
    assert json.loads(run("decode", "m.json", "d.csv", "--json").splitlines()[2])["state"] == 1


def test_fasta(run):
    Path("g.fa").write_text(">one\r\nACGT\r\nacgtN\r\n>two\r\nGGCC\r\n")
    assert [each.tolist() for each in lh.read("g.fa").sequences] == [[*"ACGTACGT", ""], [*"GGCC"]]
    assert json.loads(run("fit", "g.fa", "-n", 1, "--json"))["model"]["emission"]["symbols"] == [*"ACGT"]


def test_users_text_stays_text(run):
    lh.save(lh.HMM([[1]], lh.Categorical([[1]], ["=1+1"])), "m.json")
    assert run("sample", "m.json", "-n", 1) == 'value,state\n"\'=1+1",0\n'
    name = "a&b.csv" if os.name == "nt" else "<script>.csv"
    FRAME.rename(columns={"pA": "<b>$x^$"}).to_csv(name, index=False)
    assert "Chose 2 state" in run("fit", name, "-o", "m.json")
    run("report", "m.json", name, "-o", "r.html")
    assert "<script>" not in Path("r.html").read_text()


def test_no_short_event_is_lost_from_a_long_trace():
    states = np.zeros(3_000_000, int)
    states[1_234_567] = 1
    ax = plot.trace(MODEL, states * 1.0, states, ax=Figure().subplots())
    assert [(line.get_ydata().max(), len(line.get_ydata())) for line in ax.lines] == [(1, 4000)] * 2


@pytest.mark.parametrize("kind", ["trace", "histogram", "dwell", "transitions", "error", "learning"])
def test_each_picture_is_written(kind, run):
    FRAME.to_csv("a.csv", index=False)
    lh.save(MODEL, "m.json")
    run("plot", kind, "m.json", "a.csv", "-o", "p.png")
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_axon_sweeps(data):
    recording = lh.read(data / "ion_channel/DM1_0000.abf")
    assert ([len(each) for each in recording.sequences], recording.interval, recording.name) == (
        [21_000] * 7,
        5e-5,
        "pA",
    )
    same = (
        lh.read(data / f"ion_channel/5ch_outfinaltest985sined.{end}", column)
        for end, column in [("abf", None), ("csv.gz", 2)]
    )
    assert np.corrcoef(*(np.concatenate(each.sequences)[:99_000] for each in same))[0, 1] > 0.999
