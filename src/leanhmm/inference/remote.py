"""Data that lives on Dask workers. Tasks take a model to each piece, and bring back scores and statistics.

The pieces of a bag are independent. The chunks of an array are one sequence, so messages cross their seams. As
between lanes, each is guessed from the nearby samples, checked against the true one, and redone if they differ.
"""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from leanhmm.compute.arrays import Floats
from leanhmm.compute.simd import WIDTH
from leanhmm.errors import InputError
from leanhmm.inference.batch import scores_of
from leanhmm.inference.passes import forward, impossible
from leanhmm.inference.sequences import Shape, Stream, as_series, as_streams
from leanhmm.inference.statistics import Statistics, expect
from leanhmm.inference.streaming import predicted
from leanhmm.models.hmm import HMM

_NEARBY = 2000  # Samples.
_TOLERANCE = 1e-11
Message = Floats | None


def _as_piece(content: Any, shape: Shape, is_chunk: bool) -> list[Stream]:
    if is_chunk:
        return [Stream.of(values)] if len(values := as_series(content, "y", shape)) else []
    sequences = [np.asarray(each) for each in content]
    if any(not each.ndim for each in sequences):
        raise InputError("each item of a bag must be a sequence of samples")
    return as_streams(sequences, shape) if sequences else []


def _sizes(piece: list[Stream]) -> Any:
    return np.concatenate([np.zeros(0, np.int64), *(np.diff(stream.bounds) for stream in piece)])


def _placed(piece: list[Stream], samples: int, sequences: int) -> list[Stream]:
    """Number a piece's samples or sequences as the user would, for error messages."""
    return [
        each._replace(offset=samples)
        if each.first_sequence is None
        else each._replace(first_sequence=sequences + each.first_sequence)
        for each in piece
    ]


def _cross(piece: list[Stream], model: HMM, entry: Message, backward: bool, nearby: bool) -> tuple[float, Floats]:
    """Return the score of a chunk, and the message that leaves it."""
    (stream,), even = piece, np.zeros(len(model.initial))
    values = stream.values[::-1] if backward else stream.values
    start = (even if backward or nearby else None) if entry is None else predicted(model, entry, backward=backward)
    if nearby or backward:
        try:
            stream = Stream.of(np.ascontiguousarray(values[-_NEARBY:] if nearby else values))
            outcome = forward(model, stream, log_start=start, transposed=backward)
        except InputError:
            piece[0].check(model.emission)  # It counts the samples in the user's order.
            raise
    else:
        outcome = forward(model, stream, log_start=start)
    return outcome.log_likelihood, outcome.log_filtered


def _expect_chunk(piece: list[Stream], model: HMM, before: Message, first: Message, after: Message) -> Statistics:
    """`first` and `after` are the backward messages of this chunk's first sample and of the next chunk's."""
    log_start, log_end = predicted(model, before), None if after is None else predicted(model, after, backward=True)
    statistics: Statistics = expect(model, piece[0], log_start, log_end=log_end).total
    if before is None or first is None:
        return statistics
    tiles = np.full((2, 1, len(before), WIDTH), -np.inf)
    tiles[:, 0, :, 0] = before - np.logaddexp.reduce(log_start + first), first
    across = model.transition.count(tiles[0], tiles[1], in_logs=True)
    return Statistics(0 * statistics.initial, statistics.transition + across, statistics.emission)


def _expect_sequences(piece: list[Stream], model: HMM) -> tuple[float, Statistics]:
    outcomes = [expect(model, stream) for stream in piece]
    return sum(each.log_likelihood for each in outcomes), functools.reduce(
        operator.add, (each.total for each in outcomes)
    )


def _scores(piece: list[Stream], model: HMM) -> list[float]:
    return [score for stream in piece for score in scores_of(model, stream)]


def _refuse(piece: list[Stream], model: HMM, entry: Message) -> None:
    raise impossible(model, piece[0], predicted(model, entry))


def _agree(one: Message, other: Message) -> bool:
    return one is other or (one is not None and other is not None and np.allclose(one, other, 1e-14, _TOLERANCE))


class RemotePieces:
    """Holds a bag of sequences, or one chunked array, in the workers' memory for as long as it lives."""

    def __init__(self, y: Any, shape: Shape) -> None:
        from dask.base import persist
        from dask.delayed import delayed

        self.is_one_sequence = hasattr(y, "chunks")
        if not hasattr(y, "to_delayed") or hasattr(y, "columns") or hasattr(y, "divisions"):
            raise InputError(f"remote data must be a dask bag of sequences or a dask array, got {type(y).__name__}")
        contents = (
            y.rechunk(dict.fromkeys(range(1, y.ndim), -1)).to_delayed().ravel()
            if self.is_one_sequence
            else y.to_delayed()
        )
        self._pieces = list(persist(*(delayed(_as_piece)(each, shape, self.is_one_sequence) for each in contents)))
        sizes = self.map(_sizes)
        self._pieces, sizes = (
            [piece for piece, each in zip(self._pieces, sizes, strict=True) if len(each)],
            [each for each in sizes if len(each)],
        )
        if not sizes:
            raise InputError("y is empty: there must be at least one sample")
        self.offsets = np.cumsum([0, *map(sum, sizes)]).tolist()
        self.lengths = (self.offsets[-1],) if self.is_one_sequence else tuple(np.concatenate(sizes).tolist())
        places = zip(self._pieces, self.offsets, itertools.accumulate(map(len, sizes), initial=0), strict=False)
        self._pieces = list(persist(*(delayed(_placed)(*place) for place in places)))

    def _run(self, tasks: list[tuple[Any, ...]]) -> list[Any]:
        """Each task is a function, the number of its piece, and its other arguments."""
        from dask.base import compute
        from dask.delayed import delayed

        # Bound beforehand, so that Dask does not search the arguments for collections.
        bound = ((functools.partial(_call, work, arguments), self._pieces[index]) for work, index, *arguments in tasks)
        return list(compute(*(delayed(call, pure=False)(piece) for call, piece in bound)))

    def map(self, work: Callable[..., Any], *arguments: Any, offsets: bool = False) -> list[Any]:
        """Return work(piece, [its offset,] *arguments) for every piece."""
        return self._run(
            [
                (work, index, *(self.offsets[index : index + 1] if offsets else ()), *arguments)
                for index in range(len(self._pieces))
            ]
        )

    def _seams(self, model: HMM, directions: tuple[bool, ...]) -> tuple[list[float], dict[tuple[int, bool], Message]]:
        """Return each chunk's score, and the message that leaves it in each direction."""
        count, keys = len(self._pieces), list(itertools.product(range(len(self._pieces)), directions))
        guesses = (
            self._run([(_cross, index, model, None, backward, True) for index, backward in keys]) if count > 1 else []
        )
        leaving: dict[tuple[int, bool], Message] = {key: guess[1] for key, guess in zip(keys, guesses, strict=False)}
        used: dict[tuple[int, bool], Message] = {}
        scores = [0.0] * count
        for attempt in itertools.count():
            entries = {
                (index, backward): leaving.get((index + (1 if backward else -1), backward)) for index, backward in keys
            }
            stale = [key for key in keys if key not in used or not _agree(used[key], entries[key])]
            if attempt > 2:  # The chain does not forget, so only the first in each direction is worth redoing.
                stale = [key for key in stale if not key[1]][:1] + [key for key in stale if key[1]][-1:]
            if not stale:
                break
            results = self._run(
                [(_cross, index, model, entries[index, backward], backward, False) for index, backward in stale]
            )
            for key, (score, message) in zip(stale, results, strict=True):
                used[key], leaving[key] = entries[key], message
                scores[key[0]] = scores[key[0]] if key[1] else score
        return scores, leaving

    def log_likelihoods(self, model: HMM) -> list[float]:
        """Return the score of each sequence."""
        if self.is_one_sequence:
            return [sum(self._seams(model, (False,))[0])]
        return list(itertools.chain.from_iterable(self.map(_scores, model)))

    def expect(self, model: HMM) -> tuple[float, Statistics]:
        if self.is_one_sequence:
            scores, leaving = self._seams(model, (False, True))
            if -np.inf in scores:
                self._run([(_refuse, index := scores.index(-np.inf), model, leaving.get((index - 1, False)))])
            around = (
                (leaving.get((index - 1, False)), leaving[index, True], leaving.get((index + 1, True)))
                for index in range(len(scores))
            )
            parts = self._run([(_expect_chunk, index, model, *messages) for index, messages in enumerate(around)])
        else:
            scores, parts = map(list, zip(*self.map(_expect_sequences, model), strict=True))
        return sum(scores), functools.reduce(operator.add, parts)


def _call(work: Callable[..., Any], arguments: list[Any], piece: list[Stream]) -> Any:
    return work(piece, *arguments)
