"""Tell apart the parts of a signal: its sources, and its baseline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Floats
from leanhmm.errors import InputError
from leanhmm.inference.batch import Sequences, for_each_sequence
from leanhmm.inference.conditioning import baseline_of, expected_outputs
from leanhmm.inference.sequences import is_list_of_sequences, iter_streams
from leanhmm.models.emissions.sums import Sum
from leanhmm.models.hmm import HMM, require_model


def _sum_of(model: HMM) -> Sum:
    emission = require_model("model", model).plain.emission
    if not isinstance(emission, Sum):
        raise InputError("the model has no sources: build it with `superpose`, or fit it with sources=")
    return emission


def per_joint_state(model: HMM, source: int, values: Any) -> Floats:
    """Return for each state of a superposed model the sum of a number over the copies of one source."""
    total = _sum_of(model)
    return total.totals(
        [values if index == source else np.zeros(part.n_states) for index, part in enumerate(total.parts)]
    )


def _expected(model: HMM, y: Any, rows: Sequence[Floats]) -> Any:
    outputs = np.ascontiguousarray(np.array(rows)[:, model.transition.blocks])
    return for_each_sequence(model, y, lambda stream: expected_outputs(model, stream, outputs))


def separate(model: HMM, y: ArrayLike | Sequences) -> Any:
    """Return the (T, sources) expected level of each source, summed over its copies, given the whole sequence."""
    return _expected(
        model, y, [per_joint_state(model, index, part.levels()) for index, part in enumerate(_sum_of(model).parts)]
    )


def source_probabilities(model: HMM, y: ArrayLike | Sequences) -> Any:
    """Return for each source the (T, its states) probabilities that a copy is in each, given the whole sequence."""
    total = _sum_of(model)
    sizes = [part.n_states for part in total.parts]
    rows = [
        per_joint_state(model, index, unit / total.copies[index]) for index, k in enumerate(sizes) for unit in np.eye(k)
    ]
    result, cuts = _expected(model, y, rows), np.cumsum(sizes)[:-1]
    return [np.hsplit(each, cuts) for each in result] if isinstance(result, list) else np.hsplit(result, cuts)


def baseline(model: HMM, y: ArrayLike | Sequences) -> Any:
    """Return the (T,) slow drift that a model with `drift` finds in a sequence."""
    if not require_model("model", model).drift:
        raise InputError("the model has no drift: fit it with drift=True")
    results = []
    for stream in iter_streams(y):
        stream.check(model.emission)
        results += [baseline_of(model, values) for values in stream.split(stream.values)]
    return results if is_list_of_sequences(y) else results[0]
