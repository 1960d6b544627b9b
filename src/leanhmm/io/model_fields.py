"""The stored fields of models. docs/model-files.md describes them."""

from typing import Annotated, Any

import msgspec
import numpy as np
import scipy.sparse

from leanhmm.compute.arrays import Array
from leanhmm.errors import InputError
from leanhmm.io.documents import Document
from leanhmm.models.chain import MOST_STATES, MarkovChain
from leanhmm.models.checks import finite_array, require
from leanhmm.models.emissions import FAMILIES, Emission
from leanhmm.models.hmm import HMM
from leanhmm.models.superposition import superpose
from leanhmm.models.transitions import Lumped, Sparse, Transition, stochastic_matrix
from leanhmm.reduction.partitions import checked_partition


class Fields(msgspec.Struct, forbid_unknown_fields=True):
    """Checks the names and types of stored fields. Arrays are `Any`: the models' constructors check those."""


class _Edges(Fields):
    shape: tuple[int, int]
    origins: Any
    targets: Any
    values: Any


class _Hmm(Fields):
    transition: Any
    emission: dict[str, Any]
    initial: Any
    partition: Any = None


class _Superposed(Fields):
    sources: list[Any]
    copies: list[int]
    initial: Any


class _Noisy(Fields):
    plain: Any
    ar: Any
    drift: float | None
    initial: Any


class _Chain(Fields):
    continuous: bool
    n_states: Annotated[int, msgspec.Meta(ge=1, le=MOST_STATES)]
    transition: Any
    labels: dict[str, Any]
    rewards: dict[str, Any]
    initial: Any
    lag: float


def _indices(name: str, values: Any, limit: int) -> Array:
    is_whole = isinstance(values, np.ndarray) and values.dtype.kind in "iu" and values.ndim == 1
    array = values if is_whole else finite_array(name, values, "edges", may_be_empty=True)
    require(name, array, (array >= 0) & (array < limit) & (array == np.floor(array)), f"from 0 to {limit - 1}")
    return array.astype(np.int32, copy=False)


def _matrix_fields(transition: Transition) -> Any:
    return _edge_fields(transition.edges()) if isinstance(transition, Sparse) else transition.toarray()


def _edge_fields(edges: scipy.sparse.coo_array) -> Document:
    return {"shape": edges.shape, "origins": edges.row, "targets": edges.col, "values": edges.data}


def _matrix_from(fields: Any, columns: int) -> Any:
    if not isinstance(fields, dict):
        return fields
    edges = msgspec.convert(fields, _Edges)
    if not 0 < edges.shape[0] <= edges.shape[1] == columns:
        raise InputError(f"the transition has the shape {edges.shape}, but the model has {columns} states")
    values = finite_array("values", edges.values, "edges", may_be_empty=True)
    origins, targets = _indices("origins", edges.origins, edges.shape[0]), _indices("targets", edges.targets, columns)
    if not len(origins) == len(targets) == len(values):
        raise InputError("the transition's origins, targets and values differ in length")
    if len(values) < edges.shape[0]:
        raise InputError(f"the transition has {edges.shape[0]:,} rows, but only {len(values):,} entries")
    return scipy.sparse.csr_array((values, (origins, targets)), shape=edges.shape)


def emission_fields(emission: Emission) -> Document:
    return {"family": emission.family, **emission.options, **emission.parameters}


def emission_from(fields: Document) -> Emission:
    parameters = dict(fields)
    family = parameters.pop("family", None)
    if not isinstance(family, str) or family not in FAMILIES:
        raise InputError(f"the emission's family is {family!r}, but must be one of {', '.join(FAMILIES)}")
    try:
        return FAMILIES[family](**parameters)
    except TypeError:
        raise InputError(f"a {family} emission does not have the fields {list(parameters)}") from None


def hmm_fields(model: HMM) -> Document:
    if model.needs_conditioning:
        return {"ar": model.ar, "drift": model.drift, "plain": hmm_fields(model.plain), "initial": model.initial}
    if model.is_superposed:
        return {"copies": model.copies, "sources": list(map(hmm_fields, model.sources)), "initial": model.initial}
    transition, emission = model.transition, model.emission
    fields = {
        "emission": emission_fields(emission),
        "initial": model.initial,
    }
    if isinstance(transition, Lumped):
        return {**fields, "partition": transition.partition, "transition": _matrix_fields(transition.spread)}
    return {**fields, "transition": _matrix_fields(transition)}


def _started(model: HMM, initial: Any) -> HMM:
    return HMM.unchecked(
        model.transition, model.emission, HMM(model.transition, model.emission, initial).initial, model.drift
    )


def hmm_from(fields: Any) -> HMM:
    if isinstance(fields, dict) and "plain" in fields:
        noisy = msgspec.convert(fields, _Noisy)
        return _started(hmm_from(noisy.plain).with_noise(noisy.ar, noisy.drift), noisy.initial)
    if isinstance(fields, dict) and "sources" in fields:
        parts = msgspec.convert(fields, _Superposed)
        return _started(superpose(list(map(hmm_from, parts.sources)), parts.copies), parts.initial)
    stored = msgspec.convert(fields, _Hmm)
    emission = emission_from(stored.emission)
    matrix = _matrix_from(stored.transition, emission.n_states)
    rows, n = stochastic_matrix(matrix, keep_zeros=True), emission.n_states
    partition = None if stored.partition is None else checked_partition(stored.partition, n)
    if np.shape(matrix) != (shape := (n if partition is None else int(partition.max()) + 1, n)):
        raise InputError(f"the transition must have the shape {shape}, got {np.shape(matrix)}")
    return HMM(rows if partition is None else Lumped(partition, rows), emission, stored.initial)


def chain_fields(chain: MarkovChain) -> Document:
    labels = {name: np.flatnonzero(mask) for name, mask in chain.labels.items()}
    edges = chain.rows.tocsr()
    if chain.continuous:  # A zero on every empty row, so that the file's size vouches for the number of states.
        stuck = np.flatnonzero(np.diff(edges.indptr) == 0)
        edges = edges.tocoo()
        places = np.append(edges.row, stuck), np.append(edges.col, stuck)
        edges = scipy.sparse.coo_array((np.append(edges.data, np.zeros(len(stuck))), places), edges.shape)
    transition = _edge_fields(edges.tocoo())
    stored = _Chain(chain.continuous, chain.n_states, transition, labels, dict(chain.rewards), chain.initial, chain.lag)
    return msgspec.structs.asdict(stored)


def chain_from(fields: Any) -> MarkovChain:
    stored = msgspec.convert(fields, _Chain)
    n, matrix = stored.n_states, _matrix_from(stored.transition, stored.n_states)
    if np.shape(
        matrix := matrix if scipy.sparse.issparse(matrix) else finite_array("transition", matrix, "n", "n")
    ) != (n, n):
        raise InputError(f"the transition must have the shape {(n, n)}, got {matrix.shape}")
    labels = {
        name: np.bincount(_indices(f"label {name!r}", states, n), minlength=n) > 0
        for name, states in stored.labels.items()
    }
    if stored.continuous:
        return MarkovChain.from_rates(matrix, labels, stored.rewards, stored.initial)
    return MarkovChain(matrix, labels, stored.rewards, stored.initial, lag=stored.lag)
