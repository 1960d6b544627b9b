"""Families of chains with a label "goal", by their rough number of transitions."""

import numpy as np
import scipy.sparse

import leanhmm as lh


def from_table(targets, values, goal):
    """The chain in which state i goes to targets[i, k] with probability values[i, k], or values[k]."""
    n, degree = targets.shape
    parts = np.broadcast_to(values, targets.shape).ravel(), targets.ravel(), np.arange(n + 1, dtype=np.int32) * degree
    return lh.MarkovChain(scipy.sparse.csr_array(parts, shape=(n, n)), {"init": np.arange(n) == 0, "goal": goal})


def planted(transitions, blocks, degree=8, seed=0):
    """A random chain of blocks, whose moves each land on a random member. State i is in block i % blocks."""
    rng, size = np.random.default_rng(seed), transitions // (degree * blocks)
    targets = rng.integers(size, size=(size, blocks, degree), dtype=np.int32)
    targets *= blocks
    targets += rng.integers(blocks, size=(blocks, degree), dtype=np.int32)
    weights = rng.integers(1, 4, (blocks, degree))
    values = np.tile(weights / weights.sum(axis=1, keepdims=True), (size, 1))
    return from_table(targets.reshape(-1, degree), values, np.arange(size * blocks) % blocks % 3 == 0)


def product(transitions):
    """Like two-state machines, of which one at random may flip. The goal is that all are up."""
    k = max(k for k in range(1, 30) if (k + 1) << k <= 1.2 * transitions)
    states = np.arange(1 << k, dtype=np.int32)[:, None]
    flips = np.where(states >> np.arange(k) & 1, 0.5, 0.25) / k
    targets = np.hstack([states, states ^ (1 << np.arange(k, dtype=np.int32))])
    return from_table(targets, np.column_stack([1 - flips.sum(axis=1), flips]), states[:, 0] == 0)


def path(transitions):
    """A walk on a ring, which only mirrors: every split reveals just the next."""
    states = np.arange(n := transitions // 2, dtype=np.int32)
    return from_table(np.column_stack([(states - 1) % n, (states + 1) % n]), [0.5, 0.5], states == 0)


def rare_path(transitions):
    """Pairs that differ only by a rare jump, each of which shows only once the pair before has split."""
    states = np.arange(n := transitions // 4 * 2, dtype=np.int32)
    targets = np.column_stack([np.maximum((states - 2) | 1, 1), np.full_like(states, n - 1)])
    rare = 1e-15 * (states % 2)
    return from_table(targets, np.column_stack([1 - rare, rare]), states == 1)


FAMILIES = {
    "few blocks": lambda transitions: planted(transitions, 20),
    "many blocks": lambda transitions: planted(transitions, transitions // 32),
    "symmetric product": product,
    "long path": path,
}


def nearly_lumpable(n, m, seed=0, noise=0.05, stay=0.8):
    """Return a shuffled dense matrix whose rows are alike within m uneven blocks but for noise, and the blocks."""
    rng = np.random.default_rng(seed)
    blocks = rng.permutation(np.append(np.arange(2 * m) % m, rng.integers(m, size=n - 2 * m)))
    between, within = stay * np.eye(m) + (1 - stay) * rng.dirichlet(np.ones(m), m), rng.uniform(0.2, 1, n)
    matrix = between[blocks][:, blocks] * (within / np.bincount(blocks, within)[blocks])
    matrix *= rng.lognormal(0, noise, (n, n))
    return matrix / matrix.sum(axis=1, keepdims=True), blocks


def sparse_blocks(n, m, degree=8, seed=0, stay=0.85):
    """Return a sparse chain whose random moves mostly stay within m shuffled blocks, and the blocks."""
    rng = np.random.default_rng(seed)
    blocks = rng.permutation(n) % m
    members = np.argsort(blocks, kind="stable").reshape(m, -1)
    to = np.where(rng.random((n, degree)) < stay, blocks[:, None], rng.integers(m, size=(n, degree)))
    targets, weights = members[to, rng.integers(n // m, size=(n, degree))], rng.uniform(0.5, 1, (n, degree))
    for ring in members:  # So that every state is reached.
        targets[ring, 0] = np.roll(ring, 1)
    counts = scipy.sparse.csr_array((weights.ravel(), targets.ravel(), degree * np.arange(n + 1)), (n, n))
    return lh.MarkovChain.from_counts(counts), blocks
