"""Slow, obvious versions of the recursions, all in logs."""

import itertools

import numpy as np
from scipy import stats

import leanhmm as lh


def log(x):
    with np.errstate(divide="ignore"):
        return np.log(x)


def log_sum(x, axis):
    return np.logaddexp.reduce(x, axis=axis)


def log_emissions(emission, y):
    y = np.asarray(y, dtype=float)
    if isinstance(emission, lh.Bernoulli):
        marks = y[:, None]
        return log(np.where(marks == 1, emission.probs, np.where(marks == 0, 1 - emission.probs, 1))).sum(axis=2)
    seen = np.nan_to_num(y)[:, None]
    if isinstance(emission, lh.Gaussian):
        logs = stats.norm.logpdf(seen, emission.means, emission.stds)
    elif isinstance(emission, lh.Poisson):
        logs = stats.poisson.logpmf(seen, emission.rates)
    else:
        logs = log(emission.probs).T[seen[:, 0].astype(int)]
    return np.where(np.isnan(y)[:, None], 0.0, logs)


class Reference:
    """Everything that can be inferred about one sequence."""

    def __init__(self, model, y):
        self.log_a, self.log_start = log(model.transition.toarray()), log(model.initial)
        emitted = log_emissions(model.emission, y)
        shifts = emitted.max(axis=1)
        self.log_b = log_b = emitted - shifts[:, None]
        past, future, evidence = np.empty_like(log_b), np.zeros_like(log_b), np.empty(len(y))
        predicted = self.log_start
        for t in range(len(y)):
            evidence[t] = log_sum(predicted + log_b[t], 0)
            past[t] = predicted + log_b[t] - evidence[t]
            predicted = log_sum(past[t][:, None] + self.log_a, 0)
        for t in range(len(y) - 2, -1, -1):
            future[t] = log_sum(self.log_a + log_b[t + 1] + future[t + 1], 1) - evidence[t + 1]
        self.log_likelihood = evidence.sum() + shifts.sum()
        self.filtered, self.smoothed = np.exp(past), np.exp(past + future)
        self._past, self._later = past[:-1], (log_b + future - evidence[:, None])[1:]

    def jumps(self):
        pairs = (np.exp(a[:, None] + self.log_a + b) for a, b in zip(self._past, self._later, strict=True))
        return sum(pairs, np.zeros_like(self.log_a))

    def best_score(self):
        scores = self.log_start + self.log_b[0]
        for row in self.log_b[1:]:
            scores = (scores[:, None] + self.log_a).max(axis=0) + row
        return scores.max()

    def path_score(self, path):
        jumps = self.log_a[path[:-1], path[1:]].sum()
        return self.log_start[path[0]] + jumps + self.log_b[np.arange(len(path)), path].sum()


def enumerate_paths(initial, matrix, emission, y):
    """Return every path and its joint probability with the data."""
    likelihood = np.exp(log_emissions(emission, y))
    paths = np.array(list(itertools.product(range(len(initial)), repeat=len(y))))
    joint = initial[paths[:, 0]] * matrix[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    return paths, joint * likelihood[np.arange(len(y)), paths].prod(axis=1)


def partitions(n):
    """Every partition of n states, numbered by first state."""
    found = [[]]
    for _ in range(n):
        found = [[*start, block] for start in found for block in range(max(start, default=-1) + 2)]
    return found
