"""What a reduction must not merge."""

from typing import Any, NamedTuple

import numpy as np

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.compute.jit import kernel
from leanhmm.errors import InputError
from leanhmm.models.chain import MarkovChain
from leanhmm.models.hmm import HMM

_LABELS_AT_ONCE = 20  # Their bits, above a number of blocks, still fit a float exactly.


class Kept(NamedTuple):
    colours: Floats  # Equal for states that may merge.
    labels: list[str]
    rewards: list[str]


def near_equals(values: Floats, slack: Floats) -> Ints:
    """Number the groups of values in which neighbours differ by no more than both their slacks."""
    order = np.argsort(values)
    gaps = np.diff(values[order]) > np.minimum(slack[order][1:], slack[order][:-1])
    groups = np.zeros(len(values), np.int64)
    groups[order[1:]] = np.cumsum(gaps)
    return groups


def jointly(one: Array, other: Ints) -> Ints:
    """Number the distinct pairs."""
    return np.unique(np.unique(one, return_inverse=True)[1] * (other.max() + 1) + other, return_inverse=True)[1]


@kernel
def _append_bits(masks: Array, colours: Floats) -> None:
    for mask in masks:
        for state in range(len(colours)):
            colours[state] = 2 * colours[state] + mask[state]


def kept_by(model: HMM | MarkovChain, keep: Any, rtol: float) -> Kept:
    n = model.n_states
    labels, rewards = (model.labels, model.rewards) if isinstance(model, MarkovChain) else ({}, {})
    colours = np.zeros(n)
    if keep is None:
        kept = Kept(colours, [name for name in labels if name != "init"], list(rewards))
    else:
        given = [keep] if isinstance(keep, str) else keep if isinstance(keep, np.ndarray) else _listed(keep)
        if all(isinstance(name, str) and (name in labels or name in rewards) for name in given):
            kept = Kept(
                colours, [name for name in labels if name in given], [name for name in rewards if name in given]
            )
        else:
            return _kept_values(given, n, [*labels, *rewards], rtol)
    for first in range(0, len(kept.labels), _LABELS_AT_ONCE):
        if first:
            colours[:] = np.unique(colours, return_inverse=True)[1]
        _append_bits(np.array([labels[name] for name in kept.labels[first : first + _LABELS_AT_ONCE]]), colours)
    for name in kept.rewards:
        colours[:] = jointly(colours, near_equals(rewards[name], rtol * np.abs(rewards[name])))
    return kept


def kept_within(model: HMM | MarkovChain, keep: Any, partition: Ints, rtol: float) -> Kept:
    """For a given partition: by default, whatever it happens to keep. It must keep all that is asked for."""

    def mixed(keep: Any) -> Ints:
        colours, firsts = kept_by(model, keep, rtol).colours, np.unique(partition, return_index=True)[1]
        return np.flatnonzero(colours != colours[firsts[partition]])

    if keep is None:
        _, labels, rewards = kept_by(model, None, rtol)
        keep = [name for name in (*labels, *rewards) if not len(mixed(name))]
    for state in mixed(keep)[:1]:
        other = np.argmax(partition == partition[state])
        raise InputError(f"the partition merges states {other} and {state}, which keep= holds apart")
    return kept_by(model, keep, rtol)


def _listed(keep: Any) -> list[Any]:
    try:
        return list(keep)
    except TypeError:
        raise InputError(f"keep must be names, or one value for each state, got {keep!r}") from None


def _kept_values(given: Any, n: int, names: list[str], rtol: float) -> Kept:
    try:
        values = np.asarray(given)
        values = values.astype(str) if values.dtype == object else values
    except ValueError:
        raise InputError("keep must be names, or one value for each state, but is a ragged list") from None
    if values.dtype.kind == "U" and (len(values) != n or any(name in names for name in given)):
        unknown = next(name for name in given if name not in names)
        raise InputError(f"the model has no label or reward {unknown!r} to keep; it has {names}")
    if values.shape != (n,):
        raise InputError(f"keep must be names, or one value for each of the {n} states, got the shape {values.shape}")
    if values.dtype.kind == "f" and np.isfinite(values).all():
        return Kept(near_equals(values, rtol * np.abs(values)).astype(np.float64), [], [])
    return Kept(np.unique(values, return_inverse=True)[1].astype(np.float64), [], [])
