"""What every reduction returns."""

from typing import Any

from leanhmm.compute.arrays import Ints
from leanhmm.errors import InputError
from leanhmm.models.chain import MarkovChain
from leanhmm.models.hmm import HMM


def require_reducible(model: object) -> HMM | MarkovChain:
    if not isinstance(model, HMM | MarkovChain):
        hint = "pass its .model" if hasattr(model, "model") else "wrap a matrix in MarkovChain"
        raise InputError(f"model must be an HMM or a MarkovChain, got {type(model).__name__}: {hint}")
    return model


class Reduction:
    """A smaller model.

    Attributes
    ----------
    model : HMM or MarkovChain
        The model of the blocks.
    partition : (states,) array
        The block of each original state.
    error : float
        Nats lost a step.
    original : HMM or MarkovChain
    """

    def __init__(self, model: Any, partition: Ints, error: float, original: Any) -> None:
        self.model, self.partition, self.error, self.original = model, partition, error, original
