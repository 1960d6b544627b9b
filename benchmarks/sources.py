"""Superposed sources: speed beside hmmlearn, a large separation, the approximate filter, and a household's meter.

LEANHMM_DATA=... python benchmarks/sources.py [--only score|large|approximate|power]
"""

import resource
import time

import numpy as np

import leanhmm as lh
from leanhmm.io.series import read_series
from timing import as_hmmlearn, best_time, data_folder, random_model, run_parts

APPLIANCES = ["Kettle", "Dishwasher", "WashingMachine", "Microwave"]


def sources(count):
    rng = np.random.default_rng(0)
    emissions = (lh.Gaussian(np.cumsum([0, *rng.uniform(0.5, 5, 2)]), 0.1) for _ in range(count))
    return [lh.HMM(random_model(3, seed, stay=0.98).transition, each) for seed, each in enumerate(emissions)]


def simulate(parts, length):
    states, outputs = zip(*(lh.sample(part, length, seed) for seed, part in enumerate(parts)), strict=True)
    return np.array(states), np.sum(outputs, axis=0)


def score():
    patch, y = lh.superpose(sources(6)), simulate(sources(6), 10_000)[1]
    (seconds, ours), peer = best_time(lambda: lh.log_likelihood(patch, y)), as_hmmlearn(patch)
    start = time.perf_counter()
    np.testing.assert_allclose(ours, peer.score(y[:, None]), rtol=1e-9)
    print(
        f"Six sources, 729 states: {1e6 * seconds / len(y):.2f} us a sample, {(time.perf_counter() - start) / seconds:.0f}x hmmlearn"
    )


def large():
    patch, y, start = lh.superpose(sources(10)), simulate(sources(10), 40_000)[1], time.perf_counter()
    lh.separate(patch, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"Ten sources, 59,049 states, 40,000 samples: {time.perf_counter() - start:.0f} s, peak {peak:.0f} MB")


def approximate():
    print(
        "| Sources | Time a sample | Wrong states | By the exact filter | Mean total variation from it |\n|---|---|---|---|---|"
    )
    for count in 2, 4, 6, 8, 30:
        parts, (states, y) = sources(count), simulate(sources(count), 4000)
        seconds, laws = best_time(lambda parts=parts, y=y: np.array(lh.ApproximateFilter(parts).update(y)))
        cells = [count, f"{1e6 * seconds / len(y):.1f} µs", f"{np.mean(laws.argmax(axis=2) != states):.1%}", "", ""]
        if count <= 8:
            joint = lh.filter(patch := lh.superpose(parts), y)
            exact = np.array([patch.transition.marginals(row) for row in joint]).swapaxes(0, 1)
            cells[3:] = (
                f"{np.mean(exact.argmax(axis=2) != states):.1%}",
                f"{np.abs(laws - exact).sum(axis=2).mean() / 2:.3f}",
            )
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def power():
    def month(number):
        path = data_folder() / f"power/REFIT_House2_2014-{number}.csv.gz"
        total, *parts = (read_series(path, name) for name in ["Aggregate", *APPLIANCES])
        return np.where(total > 0, total, np.nan), parts  # A total of 0 is an outage.

    (june, metered), (july, truths), rng = month("06"), month("07"), np.random.default_rng(0)
    # A few watts of noise keep "off", which is exactly 0, from becoming a state of no width.
    signals = [(part, 3) for part in metered] + [(june - sum(metered), 8)]
    models = [lh.fit(signal + rng.normal(0, 5, len(june)), n, stationary=True, tol=1e-6).model for signal, n in signals]
    estimates = lh.separate(lh.superpose(models), july).T
    print("| Appliance | Mean absolute error | Always off | F1, on above 500 W | Always on |\n|---|---|---|---|---|")
    for name, estimate, truth in zip(APPLIANCES, estimates, truths, strict=False):
        on, said = truth > 500, estimate > 500
        scores = f"{2 * np.sum(on & said) / (on.sum() + said.sum()):.2f} | {2 * on.mean() / (1 + on.mean()):.2f}"
        print(f"| {name} | {np.abs(estimate - truth).mean():.1f} W | {truth.mean():.1f} W | {scores} |")


if __name__ == "__main__":
    run_parts({"large": large, "score": score, "approximate": approximate, "power": power}, __doc__)
