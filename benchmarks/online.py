"""Time and score the on-line learner.

python benchmarks/online.py [--only pass|growth|memory|latency]
"""

import argparse
import resource
import subprocess
import sys

import numpy as np

import leanhmm as lh
from timing import as_hmmlearn, best_time, random_model


def rough_start(truth, seed=0):
    """Levels off by up to a third of their spacing, too much noise, and a chain that knows nothing."""
    n, rng = truth.n_states, np.random.default_rng(seed)
    emission = lh.Gaussian(truth.emission.means + rng.uniform(-0.3, 0.3, n), 1.5 * truth.emission.stds.mean())
    return lh.HMM(0.5 * np.eye(n) + 0.5 / n, emission)


def learned(y, **options):
    learner = lh.OnlineLearner(**options)
    learner.update(y)
    return learner.model


def one_pass():
    print("| States | Noise | Nats a sample behind the batch fit | One pass | Faster than one hmmlearn iteration |")
    print("|---|---|---|---|---|")
    for n in 2, 3, 4, 7, 11, 16:
        for std in 0.25, 0.5:
            truth = random_model(n, seed=n, std=std)
            y, unseen = (lh.sample(truth, 1_000_000, seed=seed)[1] for seed in (1, 2))
            start, batch = rough_start(truth), lh.fit(y, start=truth).model
            seconds, model = best_time(lambda y=y, start=start: learned(y, start=start))
            peer = best_time(lambda y=y, start=start: as_hmmlearn(start).fit(y[:, None]))[0]
            behind = (lh.log_likelihood(batch, unseen) - lh.log_likelihood(model, unseen)) / len(unseen)
            print(f"| {n} | {std} | {behind:.1e} | {1e3 * seconds:.0f} ms | {peer / seconds:.1f}x |", flush=True)


def growth():
    methods = {"block": 400_000, "iid": 100_000, "alpha-beta": 16_384, "exact": 16_384}
    print(f"| States | {' | '.join(methods)} |\n|---|---|---|---|---|")
    for n in 2, 4, 8, 16, 32, 64:
        truth, cells = random_model(n), []
        y = lh.sample(truth, 1_100_000, seed=0)[1]
        settled = lh.OnlineLearner(start=truth)
        settled.update(y)  # So that every method is timed with the long blocks of a long stream.
        for method, length in methods.items():
            settings = settled.settings._replace(method=settled.settings.method._replace(name=method))

            def run(settings=settings, piece=y[:length], settled=settled):
                learner = lh.OnlineLearner.restored(settings, settled.progress.caught_up(settled.settings))
                learner.progress.open_block(settings)
                return learner.update(piece), learner.model

            cells.append(f"{1e9 * best_time(run)[0] / length:,.0f} ns")
        print(f"| {n} | {' | '.join(cells)} |", flush=True)


def peak_megabytes(length):
    chunk, learner = lh.sample(random_model(4), 100_000, seed=0)[1], lh.OnlineLearner(4)
    for _ in range(length // len(chunk)):
        learner.update(chunk)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def memory():
    for length in 10**7, 10**8:
        peak = subprocess.check_output([sys.executable, __file__, "--peak-at", str(length)], text=True)
        print(f"Peak memory at {length:.0e} samples: {peak.strip()} MB")


def latency():
    truth, vector = random_model(4), np.ones(4)
    learner, samples = lh.OnlineLearner(start=truth), list(lh.sample(truth, 100_000, seed=0)[1][:, None])
    update = best_time(lambda: [learner.update(sample) for sample in samples])[0] / len(samples)
    call = best_time(lambda: [(vector * vector, vector.sum()) for _ in samples])[0] / (2 * len(samples))
    print(f"A one-sample update at 4 states: {1e6 * update:.1f} us, or {update / call:.1f} small numpy calls")


if __name__ == "__main__":
    parts = {"memory": memory, "pass": one_pass, "growth": growth, "latency": latency}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--peak-at", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peak_at:
        print(peak_megabytes(options.peak_at))
    else:
        for part in [parts[options.only]] if options.only else parts.values():
            part()
            print()
