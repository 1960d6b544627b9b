"""The errors that leanhmm raises for input it cannot use."""


class InputError(ValueError):
    """A model, argument, series or file is unusable. The message names the cause and the place."""


class ImpossibleDataError(InputError):
    """The model gives the data probability zero, so there are no states to estimate."""

    @classmethod
    def at(cls, value: float, place: str) -> "ImpossibleDataError":
        return cls(f"the value {value:.15g} at {place} is impossible under this model, given the values before it")
