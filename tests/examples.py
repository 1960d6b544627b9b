"""Seeded models and data, ordinary and awkward."""

import numpy as np
import scipy.sparse

import leanhmm as lh

CHAINS = ["dense", "sticky", "slow", "periodic", "left-to-right", "banded", "identity", "scattered", "rare"]
FAMILIES = ["gaussian", "categorical", "poisson", "bernoulli"]


def matrix(kind, n, rng):
    weights, eye = rng.random((n, n)) + 0.05, np.eye(n)
    offset = np.arange(n) - np.arange(n)[:, None]
    weights = {
        "dense": weights,
        "sticky": weights / n + 20 * eye,
        "slow": 1e-6 * weights + eye,
        "periodic": np.roll(eye, 1, axis=1) if n % 2 else weights * (offset % 2),
        "left-to-right": eye + 1e-3 * n * (offset == 1),
        "banded": (weights + 3 * eye) * (abs(offset) <= 1),
        "identity": eye,
        "scattered": weights * (rng.random((n, n)) < 2 / n) + np.roll(eye, 1, axis=1),
        "rare": weights * 10.0 ** -rng.integers(0, 200, (n, n)) + eye + np.roll(eye, 1, axis=1),
    }[kind]
    return weights / weights.sum(axis=1, keepdims=True)


def emission(family, n, rng):
    sharpness = rng.choice([0.05, 1.0, 30.0])
    if family == "gaussian":
        return lh.Gaussian(sharpness * rng.permutation(n), rng.uniform(0.5, 1.5, n))
    if family == "bernoulli":
        return lh.Bernoulli((rng.random((n, 3)) ** sharpness).round(rng.choice([2, 16])))
    if family == "poisson":
        return lh.Poisson(sharpness * (rng.permutation(n) + rng.choice([0.0, 3.0])))
    probs = rng.random((n, 5)) ** sharpness * (rng.random((n, 5)) < rng.choice([0.6, 1.0])) + np.eye(5)[0] * 1e-3
    return lh.Categorical(probs / probs.sum(axis=1, keepdims=True))


def model(kind="sticky", family="gaussian", n=3, seed=0, sparse=False):
    rng = np.random.default_rng(seed)
    transition = matrix(kind, n, rng)
    initial = np.eye(n)[0] if kind == "left-to-right" else rng.dirichlet(np.ones(n))
    return lh.HMM(scipy.sparse.csr_array(transition) if sparse else transition, emission(family, n, rng), initial)


def rough_data(model, length, seed):
    """A sample with scattered holes and a long gap. Gaussian data also gets spikes and a foreign stretch."""
    rng = np.random.default_rng(seed)
    y = lh.sample(model, length, seed=seed)[1].astype(float)
    if isinstance(model.emission, lh.Gaussian) and rng.random() < 0.7:
        y[rng.integers(length, size=3)] = [-400, 60, 1e3]
        y[length // 2 :][: length // 10] = y[0]
    y[rng.random(y.shape) < 0.02] = np.nan
    y[rng.integers(length) :][: length // 7] = np.nan
    return y


def levels(means, std=0.3, stay=0.95):
    n = len(means)
    return lh.HMM(stay * np.eye(n) + (1 - stay) / n, lh.Gaussian(means, std))


def chunks(y, seed=0):
    """Cut a series into pieces of very different sizes, empty ones included."""
    sizes = np.random.default_rng(seed).choice([0, 1, 1, 1, 2, 7, 32, 33, 150, 2500], len(y))
    cuts = np.cumsum(sizes)
    return np.split(y, cuts[cuts < len(y)])
