"""What the benchmarks share: a clock, test models, and the peers' side of each task."""

import argparse
import logging
import os
import time
import warnings
from pathlib import Path

import numpy as np

import leanhmm as lh

logging.getLogger("hmmlearn").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module="hmmlearn")


def best_time(call, seconds=0.4, most=200):
    """Return the shortest of several warm calls, and a call's result."""
    result, times = call(), []
    while not times or (sum(times) < seconds and len(times) < most):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times), result


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def run_parts(parts, description):
    """Run a script's named parts in order, or just the one that --only names."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for part in [parts[only]] if only else parts.values():
        part()
        print()


def data_folder():
    if not os.environ.get("LEANHMM_DATA"):
        raise SystemExit("Set LEANHMM_DATA to the folder of data sets.")
    return Path(os.environ["LEANHMM_DATA"])


def random_model(n, seed=0, stay=0.9, std=0.5):
    """A dense, sticky chain whose unit-spaced levels overlap."""
    rng = np.random.default_rng(seed)
    transition = stay * np.eye(n) + (1 - stay) * rng.dirichlet(np.full(n, 2.0), n)
    return lh.HMM(transition, lh.Gaussian(np.arange(n), std * rng.uniform(0.8, 1.2, n)))


def as_hmmlearn(model, iterations=1):
    """The same model in hmmlearn's faster mode, with its priors off so that an EM step is the plain one."""
    from hmmlearn.hmm import GaussianHMM

    peer = GaussianHMM(
        model.n_states, implementation="scaling", init_params="", n_iter=iterations, tol=-np.inf, covars_prior=0
    )
    peer.startprob_, peer.transmat_ = model.initial.copy(), model.transition.toarray()
    peer.means_, peer.covars_ = model.emission.means[:, None].copy(), model.emission.stds[:, None] ** 2
    return peer
