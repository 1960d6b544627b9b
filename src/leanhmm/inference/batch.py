"""Inference on recorded data: one sequence, or a list of them."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.compute.jit import kernel
from leanhmm.compute.simd import WIDTH, load, maximum, pack, store, where
from leanhmm.errors import InputError
from leanhmm.inference.bands import Band, Tile
from leanhmm.inference.conditioning import streams_for
from leanhmm.inference.passes import Sink, Smoothed, forward, forward_backward, impossible, probability_sink
from leanhmm.inference.sequences import Stream, is_list_of_sequences, is_remote
from leanhmm.inference.tables import filter_into
from leanhmm.inference.viterbi import best_path
from leanhmm.models.hmm import HMM, require_model, require_steady

Sequences = list[Array] | tuple[Array, ...]
Method = Literal["smooth", "viterbi", "filter"]


@kernel
def _likeliest(probabilities: Floats, out: Floats) -> None:
    for group in range(len(probabilities)):
        best, choice = pack(-1.0), pack(0.0)
        for state in range(probabilities.shape[1]):
            probability = load(probabilities, (group, state, 0))
            choice, best = where(probability > best, state, choice), maximum(probability, best)
        store(out, (group, 0, 0), choice)


def _state_sink(model: HMM, out: Ints) -> Sink:
    def sink(band: Band, tile: Tile, inner: Floats) -> None:
        states = np.empty((len(inner), 1, WIDTH))
        _likeliest(model.transition.reported(inner), states)
        band.scatter(tile, states, out.reshape(-1, 1))

    return sink


def _run_filter(model: HMM, stream: Stream, sink: Sink) -> None:
    if forward(model, stream, sink=sink).log_likelihood == -np.inf:
        raise impossible(model, stream)


def run_smoother(model: HMM, stream: Stream, sink: Sink, log_start: Floats | None = None) -> None:
    def collect(band: Band, tile: Tile, smoothed: Smoothed) -> int:
        sink(band, tile, smoothed.probabilities)
        return 0

    forward_backward(model, stream, collect, log_start=log_start)


def filtered(model: HMM, stream: Stream) -> Floats:
    out = np.empty((len(stream.values), model.n_states))
    if filter_into(model, stream, None, out).log_likelihood == -np.inf:
        raise impossible(model, stream)
    return out


def for_each_sequence(model: HMM, y: Any, compute: Callable[[Stream], Array], *, causal: bool = False) -> Any:
    require_model("model", model)
    results = []
    for stream in streams_for(model, y, causal=causal):
        results += stream.split(compute(stream))
    return results if is_list_of_sequences(y, model.shape) else results[0]


def scores_of(model: HMM, stream: Stream) -> list[float]:
    if len(stream.bounds) == 2:
        return [filter_into(model, stream, None, None).log_likelihood]
    forward(model, stream, evidence=(evidence := np.empty(len(stream.values))))
    return np.add.reduceat(evidence, stream.bounds[:-1]).tolist()


def log_likelihood(model: HMM, y: ArrayLike | Sequences) -> Any:
    """Return the natural logarithm of the data's probability: minus infinity if the data is impossible.

    A list of sequences gives a list of floats. Memory does not grow with the length of a sequence.
    """
    require_model("model", model)
    if is_remote(y):
        from leanhmm.inference.remote import RemotePieces

        pieces = RemotePieces(y, require_steady(model, "data on Dask workers").shape)
        scores = pieces.log_likelihoods(model)
        return scores[0] if pieces.is_one_sequence else scores
    scores = [score for stream in streams_for(model, y) for score in scores_of(model, stream)]
    return scores if is_list_of_sequences(y, model.shape) else scores[0]


def filter(model: HMM, y: ArrayLike | Sequences) -> Any:
    """Return the (T, n_states) probabilities of the state at each time, given the samples up to then.

    A list of sequences gives a list of arrays. Impossible data raises `ImpossibleDataError`.
    """
    return for_each_sequence(model, y, lambda stream: filtered(model, stream), causal=True)


def smooth(model: HMM, y: ArrayLike | Sequences) -> Any:
    """Return the (T, n_states) probabilities of the state at each time, given the whole sequence.

    A list of sequences gives a list of arrays. Impossible data raises `ImpossibleDataError`.
    """

    def compute(stream: Stream) -> Floats:
        out = np.empty((len(stream.values), model.n_states))
        run_smoother(model, stream, probability_sink(model, out))
        return out

    return for_each_sequence(model, y, compute)


def viterbi(model: HMM, y: ArrayLike | Sequences) -> Any:
    """Return the (T,) states of the likeliest path. For a lumped model, the likeliest path of blocks.

    A list of sequences gives a list of arrays. Impossible data raises `ImpossibleDataError`.
    """
    return for_each_sequence(model, y, lambda stream: best_path(model, stream))


def decode(model: HMM, y: ArrayLike | Sequences, method: Method = "smooth", *, compact: bool = False) -> Any:
    """Return the (T,) estimated states, without holding their probabilities.

    "smooth" picks the likeliest state at each time, which makes the fewest errors. "filter" does so from
    past samples only. "viterbi" picks the likeliest whole path. `compact` allows the smallest integer type.
    """
    if method == "viterbi":
        return viterbi(model, y)
    if method not in ("smooth", "filter"):
        raise InputError(f"method must be 'smooth', 'viterbi' or 'filter', got {method!r}")

    def compute(stream: Stream) -> Ints:
        out = np.empty(len(stream.values), np.min_scalar_type(model.n_states) if compact else np.int64)
        (run_smoother if method == "smooth" else _run_filter)(model, stream, _state_sink(model, out))
        return out

    return for_each_sequence(model, y, compute, causal=method == "filter")
