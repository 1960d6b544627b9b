"""Fit the labelled ion-channel records without their labels, through the command line, and score the decoding.

LEANHMM_DATA=... python benchmarks/ion_channels.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from leanhmm.io.series import read_series
from timing import data_folder

RUNS = [
    (record, f"--states {states}{online}")
    for record, states in [("1ch_outfinaltest10", 2), ("3ch_outfinaltest1", 4), ("5ch_outfinaltest328", 6)]
    for online in ("", " --online")
] + [
    ("5ch_outfinaltest328", "--states 2 --sources 5 --identical"),
    ("5ch_outfinaltest328", "--states 2 --sources auto"),
    ("5ch_outfinaltest985sined", "--states 6"),
    ("5ch_outfinaltest985sined", "--states 6 --drift"),
    ("5ch_outfinaltest985sined", "--states 2 --sources 5 --identical --drift"),
    ("5ch_outfinaltest985sined", "--states 2 --sources 5 --identical --drift --online"),
    ("1ch_noisy_outfinaltest78", "--states 2"),
    ("1ch_noisy_outfinaltest78", "--states 2 --ar 1"),
    ("1ch_noisy_outfinaltest78", "--states 2 --ar 1 --online"),
]


def leanhmm(*arguments):
    subprocess.run([sys.executable, "-m", "leanhmm", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


print("| Record | Options | Open count right | Fit and decode |\n|---|---|---|---|")
with tempfile.TemporaryDirectory() as folder:
    model, decoded = Path(folder, "model.json"), Path(folder, "states.csv")
    for record, options in RUNS:
        file, start = data_folder() / "ion_channel" / f"{record}.csv.gz", time.perf_counter()
        leanhmm("fit", file, "--column", 2, *options.split(), "-o", model)
        leanhmm("decode", model, file, "--column", 2, "-o", decoded)
        seconds = time.perf_counter() - start
        right = np.mean(read_series(decoded, "state") == read_series(file, 3))
        print(f"| {record} | `{options}` | {right:.2%} | {seconds:.1f} s |", flush=True)
