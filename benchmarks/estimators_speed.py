"""Time every estimator beside hmmlearn's, in its faster mode, from the same start and for the same three iterations.

python benchmarks/estimators_speed.py [--features 1 6 40] [--states 5]
"""

import argparse
import copy
import time

import numpy as np
from hmmlearn import hmm

from estimator_cases import CASES, pair
from timing import best_time, geometric_mean

METHODS = "fit", "score", "predict", "predict_proba"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--features", type=int, nargs="+", default=[1, 6, 40])
parser.add_argument("--states", type=int, default=5)
options, ratios = parser.parse_args(), []
print("Times faster than hmmlearn: on one long sequence / on sequences of 50.\n")
print(f"| Class | Features | {' | '.join(METHODS)} |\n|---|---|---|---|---|---|")
for name, covariance in CASES:
    for d in options.features:
        *both, X = pair(
            hmm, name, covariance, options.states, d, 50_000 if d < 20 else 10_000, n_iter=3, implementation="scaling"
        )
        cells = []
        for method in METHODS:
            for data, lengths in (X, None), (X[:5000], [50] * 100):

                def call(estimator, method=method, data=data, lengths=lengths):
                    return getattr(copy.deepcopy(estimator) if method == "fit" else estimator, method)(data, lengths)

                time.sleep(0.12)  # Until the threads of BLAS, which hmmlearn woke, have stopped spinning.
                ours, theirs = (best_time(lambda each=each, call=call: call(each), seconds=0.02)[0] for each in both)
                ratios.append(theirs / ours)
            cells.append(f"{ratios[-2]:.1f} / {ratios[-1]:.0f}")
        print(f"| {name} {covariance or ''} | {d} | {' | '.join(cells)} |", flush=True)
print(f"\nGeometric mean {geometric_mean(ratios):.1f}x, lowest {np.min(ratios):.1f}x")
