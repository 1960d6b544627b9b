"""Hidden Markov models at a fraction of the cost.

Names are imported on first use, so that importing the package, or asking the command for help, is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

_HOMES = {
    "errors": ["ImpossibleDataError", "InputError"],
    "models.emissions": ["Categorical", "Gaussian", "Poisson"],
    "models.hmm": ["HMM", "sample"],
    "inference.batch": ["decode", "filter", "log_likelihood", "smooth", "viterbi"],
    "inference.prediction": ["Forecast"],
    "inference.streaming": ["Filter", "forecast"],
    "learning.fit": ["Fit", "fit"],
    "learning.online": ["OnlineLearner"],
    "reduction.reduce": ["Reduction", "reduce"],
    "io.model_file": ["load", "save"],
}
__all__ = [name for names in _HOMES.values() for name in names]

if TYPE_CHECKING:
    pass
else:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"{__name__}.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
