"""Repeat Table I, Example 2 and Figure 1 of White, Mahony and Brushe, beside the printed values.

python benchmarks/white_mahony_brushe.py [--runs 1000] [--figure savings.png]

"Expected" values come from a separate program. Table II cannot be had from the printed parameters.
"""

import argparse

import numpy as np

import example1
import leanhmm as lh

LENGTH = 200
# By noise: the optimal filter's, pass 1's and pass 2's error as printed; then the first and last as expected.
TABLE_1 = {
    0.01: ((0.0232, 0.0232, 0.0380), (0.0276, 0.0432)),
    0.03: ((0.0695, 0.0695, 0.1057), (0.0718, 0.1083)),
    0.05: ((0.1173, 0.1172, 0.1650), (0.1179, 0.1719)),
    0.07: ((0.1643, 0.1639, 0.2237), (0.1646, 0.2337)),
    0.09: ((0.2099, 0.2092, 0.2790), (0.2099, 0.2910)),
}
# By variance: the four filters' percent errors as printed; as expected in the closest reading; the tolerance.
TABLE_2 = {
    0.01: ((0.131, 0.353, 0.413, 0.413), (0.14, 0.30, 0.37, 0.24), 0.1),
    0.03: ((2.035, 4.967, 5.030, 4.545), (1.50, 3.51, 4.49, 2.73), 0.2),
    0.05: ((4.069, 9.213, 9.167, 8.517), (2.56, 6.18, 8.06, 4.67), 0.25),
}
VARIANTS = [{"weights": "uniform"}, {"weights": "uniform", "separately": True}, {"separately": True}]


def simulate(model, runs):
    states, ys = zip(*(lh.sample(model, LENGTH, seed) for seed in range(runs)), strict=True)
    return np.array(states), list(ys)


def example_1(eps, runs):
    """Return the errors of: the optimal filter; pass 1; pass 2 if a collapse is an error; pass 2 with recovery."""
    model = example1.model(eps)
    reduction, (states, ys) = lh.lump(model), simulate(model, runs)
    live, estimates, collapses = lh.ReducedFilter(reduction, "two-pass"), [], []
    for y in ys:
        live.new_sequence()
        estimates.append(live.update(y).argmax(axis=1))
        collapses.append(live.last_collapses)
    wrong = estimates != states
    optimal, blocks = (lh.decode(each, ys, "filter") for each in (model, reduction.model))
    errors = optimal != states, blocks != reduction.partition[states], wrong | collapses, wrong
    return [each.mean() for each in errors]


def example_2(variance, second_levels, runs):
    """Return the four filters' percent of steps at which either chain is wrong, lumping onto each in turn."""
    matrix = np.kron([[0.7, 0.3], [0.05, 0.95]], [[0.2, 0.8], [0.4, 0.6]])
    model = lh.HMM(matrix, lh.Gaussian(np.add.outer([-1, 1], second_levels).ravel(), variance**0.5))
    (states, ys), wrong = simulate(model, runs), np.zeros((4, runs, LENGTH), bool)
    for blocks in np.array([[0, 0, 1, 1], [0, 1, 0, 1]]):
        laws = [np.array(lh.filter(model, ys)) @ np.eye(2)[blocks]]
        laws += [lh.filter(lh.reduce(model, partition=blocks, **variant).model, ys) for variant in VARIANTS]
        wrong |= np.argmax(laws, axis=-1) != blocks[states]
    return 100 * wrong.mean(axis=(1, 2))


def savings(n, m):
    """Return the share of the full filter's 2 n**2 operations that is saved: as printed, and by our pass 2."""
    return 1 - (m**2 + n**2 / m) / n**2, 1 - (m**2 + (n / m) ** 2) / n**2


def draw(path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(6.5, 4), layout="constrained")
    for colour, n in enumerate([16, 64, 1024]):
        m = np.linspace(1, n, 2000)
        printed, ours = savings(n, m)
        axes.plot(m / n, printed, f"C{colour}--", label=f"n = {n}, the paper's count")
        axes.plot(m / n, ours, f"C{colour}", label=f"n = {n}, one sub-block a step")
    axes.set(xlabel="blocks / states", ylabel="share of operations saved", ylim=(0, 1.02), title="Two-pass filter")
    axes.legend()
    figure.savefig(path, dpi=90)


def listed(values, digits):
    return ", ".join(f"{value:.{digits}f}" for value in values)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--figure", default="savings.png")
    options = parser.parse_args()
    print(
        "| Noise | Printed: optimal, pass 1, pass 2 | Ours | Within tolerance | Pass 2 with recovery |\n|---|---|---|---|---|"
    )
    for eps, (printed, expected) in TABLE_1.items():
        *ours, recovered = example_1(eps, options.runs)
        gaps = np.abs(np.array([ours[0], ours[2]]) - [expected, printed[::2]])
        verdict = "yes" if np.all(gaps <= [[0.007, 0.007], [0.008, 0.018]]) else "NO"
        print(f"| {eps} | {listed(printed, 4)} | {listed(ours, 4)} | {verdict} | {recovered:.4f} |")
    print(
        "\n| Variance | Printed | Ours, printed levels | Ours, levels -0.5 and 1 | Within tolerance |\n|---|---|---|---|---|"
    )
    for variance, (printed, expected, tolerance) in TABLE_2.items():
        literal, closest = (example_2(variance, levels, options.runs) for levels in ([0.5, 1], [-0.5, 1]))
        verdict = "yes" if np.all(np.abs(closest - expected) <= tolerance) else "NO"
        print(f"| {variance} | {listed(printed, 2)} | {listed(literal, 2)} | {listed(closest, 2)} | {verdict} |")
    print("\nExample 1 saves 72% as printed, {:.1%} by the printed count, and {:.1%} by ours.".format(*savings(16, 8)))
    draw(options.figure)
