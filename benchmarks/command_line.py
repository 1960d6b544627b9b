"""Time `fit --online` and `decode` on a large CSV file, beside a script that uses pandas and hmmlearn.

python benchmarks/command_line.py [--rows 1e7] [--states 4]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

MAKE = """
import numpy as np, leanhmm as lh
from leanhmm.io.tables import write_table
n, rows = {states}, {rows}
y = lh.sample(lh.HMM(0.95 * np.eye(n) + 0.05 / n, lh.Gaussian(np.arange(n), 0.3)), rows, seed=0)[1]
write_table("y.csv", [{{"time": np.arange(rows) / 1e4, "current": y.round(5)}}])
write_table("small.csv", [{{"current": y[:100_000]}}])
"""
PEER = """
import numpy as np, pandas as pd
from hmmlearn.hmm import GaussianHMM
table = pd.read_csv("y.csv")
X = table[["current"]].to_numpy()
model = GaussianHMM({states}, n_iter=10, tol=-np.inf, implementation="scaling", random_state=0).fit(X)
pd.DataFrame({{"state": model.predict(X)}}).to_csv("peer.csv", index=False)
"""


def measure(*arguments):
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert not process.returncode
    return time.perf_counter() - start, usage.ru_maxrss // 1024


def ours(file):
    fit = measure("-m", "leanhmm", "fit", file, "--online", "--states", str(options.states), "-o", "m.json")
    return fit, measure("-m", "leanhmm", "decode", "m.json", file, "-o", "states.csv")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=float, default=1e7)
parser.add_argument("--states", type=int, default=4)
options = parser.parse_args()
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    measure("-c", MAKE.format(states=options.states, rows=int(options.rows)))
    ours("small.csv")  # Compiles.
    results = dict(zip(["fit --online", "decode"], ours("y.csv"), strict=True))
    results["pandas and hmmlearn"] = measure("-c", PEER.format(states=options.states))
for name, (seconds, megabytes) in results.items():
    print(f"| {name} | {seconds:.1f} s | {megabytes:,} MB |")
print(f"{results['pandas and hmmlearn'][0] / (results['fit --online'][0] + results['decode'][0]):.1f}x")
