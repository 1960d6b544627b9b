"""The errors that leanhmm raises for input it cannot use."""

from typing import Any


class InputError(ValueError):
    """A model, argument, series or file is unusable. The message names the cause and the place."""


class ImpossibleDataError(InputError):
    """The model gives the data probability zero, so there are no states to estimate."""

    @classmethod
    def at(cls, value: Any, place: str) -> "ImpossibleDataError":
        shown = f"{value:.15g}" if value.ndim == 0 else value.tolist()
        return cls(f"the value {shown} at {place} is impossible under this model, given the values before it")
