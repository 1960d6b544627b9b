"""Repeat experiments 4.1 to 4.3 of Moore and Ford, and draw their figures with our default method added.

python benchmarks/moore_ford.py [--seeds 40] [--figure moore-ford.png]

The chain has two states that each stay with probability 0.8, and levels 2 and 4. The paper gives its results as
plots and statements, so the expected values are closed forms or those of a separate, sample-by-sample program.
"""

import argparse
from typing import NamedTuple

import numpy as np

import leanhmm as lh

STAY = 0.8
METHODS = {
    "iid": {"method": "iid", "step_exponent": 1},
    "alpha-beta, beta 0.5": {"method": "alpha-beta", "beta": 0.5, "step_exponent": 1},
    "exact, step 1/k": {"method": "exact", "step_exponent": 1},
    "block (default)": {},
}


class Result(NamedTuple):
    name: str
    measured: float
    expected: float
    tolerance: float


def estimates(noise, lengths, seeds, *, stay=0.5, fixed="emission", **options):
    """Return the (seeds, lengths) estimates of the probability of staying, averaged over the two states."""
    emission, rows = lh.Gaussian([2, 4], noise), []
    truth, start = (lh.HMM([[p, 1 - p], [1 - p, p]], emission) for p in (STAY, stay))
    for seed in range(seeds):
        learner, y = lh.OnlineLearner(start=start, fixed=fixed, **options), lh.sample(truth, lengths[-1], seed)[1]
        for chunk in np.split(y, lengths[:-1]):
            learner.update(chunk)
            jumps = learner.statistics.transition
            rows.append(np.mean(jumps.diagonal() / jumps.sum(axis=1)))
    return np.reshape(rows, (seeds, -1))


def iid_limit(noise):
    nodes, weights = np.polynomial.hermite_e.hermegauss(151)
    return 0.5 + 0.3 * np.average(np.tanh((1 + noise * nodes) / noise**2), weights=weights) ** 2


def experiments(seeds):
    def mean(noise, length, method, **options):
        return estimates(noise, [length], seeds, method=method, step_exponent=1, **options).mean()

    exact, iid = mean(0.1, 3000, "exact"), mean(0.1, 3000, "iid")
    yield Result("4.1 exact, D = 0.1", exact, STAY, 0.006)
    yield Result("4.1 iid less exact", iid - exact, 0, 1e-6)
    for noise in 0.2, 0.3, 0.4, 0.5, 1.0:
        yield Result(f"4.2 iid, D = {noise}", mean(noise, 10_000, "iid"), iid_limit(noise), 0.004)
    yield Result("4.3 iid, D = 0.7", mean(0.7, 10_000, "iid"), 0.6805, 0.004)
    for beta, expected in (0.3, 0.746), (0.5, 0.783), (0.6, 0.800), (0.8, 0.836):
        yield Result(f"4.3 beta = {beta}", mean(0.7, 10_000, "alpha-beta", beta=beta), expected, 0.004)
    yield Result("4.3 adaptive beta", mean(0.7, 10_000, "alpha-beta"), STAY, 0.008)
    yield Result("4.3 exact", mean(0.7, 10_000, "exact"), STAY, 0.008)
    yield Result("4.3 default", estimates(0.7, [10_000], seeds).mean(), STAY, 0.008)


def draw(path, seeds):
    import matplotlib.pyplot as plt

    figure, (bias, course, rate) = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
    noises, lengths = np.linspace(0.1, 1.2, 12), np.geomspace(100, 250_000, 18).astype(int)
    for name, options in METHODS.items():
        bias.plot(noises, [estimates(d, [10_000], seeds, **options).mean() - STAY for d in noises], ".-", label=name)
        course.semilogx(lengths, estimates(0.7, lengths, seeds, **options).mean(axis=0), label=name)
    bias.set(title="Bias after 10,000 samples", xlabel="noise deviation D", ylabel="estimate less 0.8")
    course.axhline(STAY, color="grey", linewidth=0.5)
    course.set(title="Convergence at D = 0.7", xlabel="samples", ylabel="probability of staying")
    bias.legend()

    # Theorem 1 is about counts that are gathered under the true model.
    theorem = {**METHODS["exact, step 1/k"], "stay": STAY, "fixed": ["emission", "transition"]}
    for name, options, colour in ("exact, true model", theorem, "C2"), ("block (default)", {}, "C3"):
        errors = np.sqrt(np.mean((estimates(0.7, lengths, seeds, **options) - STAY) ** 2, axis=0))
        slope = np.polyfit(np.log(lengths[5:]), np.log(errors[5:]), 1)[0]
        rate.loglog(lengths, errors, ".-", color=colour, label=f"{name}: slope {slope:.2f}")
        print(f"{name}: the error falls as k^{slope:.2f}")
    rate.loglog(lengths, 0.4 / np.sqrt(lengths), "--", color="grey", label="slope -1/2")
    rate.set(title="Error at D = 0.7", xlabel="samples k", ylabel="root mean square error")
    rate.legend()
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--figure", default="moore-ford.png")
    options = parser.parse_args()
    print("| Experiment | Measured | Expected | Within tolerance |\n|---|---|---|---|")
    for name, measured, expected, tolerance in experiments(options.seeds):
        verdict = "yes" if abs(measured - expected) <= tolerance else "NO"
        print(f"| {name} | {measured:.4f} | {expected:.4f} ± {tolerance:g} | {verdict} |", flush=True)
    draw(options.figure, options.seeds)
