"""Hidden Markov models at a fraction of the cost.

Names are imported on first use, so that importing the package, or asking the command for help, is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

_HOMES = {
    "errors": ["ImpossibleDataError", "InputError"],
    "models.emissions": [
        "Bernoulli",
        "CustomEmission",
        "GaussianMixture",
        "Multinomial",
        "MultivariateGaussian",
        "MultivariatePoisson",
        "Categorical",
        "Gaussian",
        "Poisson",
    ],
    "models.chain": ["MarkovChain"],
    "models.hmm": ["HMM", "sample"],
    "inference.batch": ["decode", "filter", "log_likelihood", "smooth", "viterbi"],
    "models.kinetics": ["Kinetics", "kinetics"],
    "models.superposition": ["superpose"],
    "inference.separation": ["baseline", "separate", "source_probabilities"],
    "reduction.filters.sources": ["ApproximateFilter"],
    "inference.delayed": ["FixedLagSmoother", "StreamingViterbi"],
    "inference.prediction": ["Forecast"],
    "inference.streaming": ["Filter", "forecast"],
    "learning.fit": ["Fit", "fit"],
    "learning.maximise": ["Prior"],
    "learning.selection": ["Selection", "select", "standard_errors"],
    "inference.checking": ["dwell_times", "events", "pseudo_residuals", "sample_paths"],
    "learning.online": ["OnlineLearner"],
    "reduction.exact": ["lump", "lumpings"],
    "reduction.lumpability": ["Lumpability", "is_lumpable"],
    "reduction.discretize": ["Discretization", "discretize"],
    "reduction.filters": ["ReducedFilter"],
    "reduction.nearest": ["nearest_lumpable"],
    "reduction.reduce": ["ErrorCurve", "error_curve", "reduce"],
    "inference.tables": ["symbol_matrices"],
    "reduction.result": ["Reduction"],
    "io.recordings": ["Recording", "read"],
    "io.model_file": ["load", "save"],
}
__all__ = [name for names in _HOMES.values() for name in names]

if TYPE_CHECKING:
    from leanhmm.errors import ImpossibleDataError as ImpossibleDataError
    from leanhmm.errors import InputError as InputError
    from leanhmm.inference.batch import decode as decode
    from leanhmm.inference.batch import filter as filter
    from leanhmm.inference.batch import log_likelihood as log_likelihood
    from leanhmm.inference.batch import smooth as smooth
    from leanhmm.inference.batch import viterbi as viterbi
    from leanhmm.inference.checking import dwell_times as dwell_times
    from leanhmm.inference.checking import events as events
    from leanhmm.inference.checking import pseudo_residuals as pseudo_residuals
    from leanhmm.inference.checking import sample_paths as sample_paths
    from leanhmm.inference.delayed import FixedLagSmoother as FixedLagSmoother
    from leanhmm.inference.delayed import StreamingViterbi as StreamingViterbi
    from leanhmm.inference.prediction import Forecast as Forecast
    from leanhmm.inference.separation import baseline as baseline
    from leanhmm.inference.separation import separate as separate
    from leanhmm.inference.separation import source_probabilities as source_probabilities
    from leanhmm.inference.streaming import Filter as Filter
    from leanhmm.inference.streaming import forecast as forecast
    from leanhmm.inference.tables import symbol_matrices as symbol_matrices
    from leanhmm.io.model_file import load as load
    from leanhmm.io.model_file import save as save
    from leanhmm.io.recordings import Recording as Recording
    from leanhmm.io.recordings import read as read
    from leanhmm.learning.fit import Fit as Fit
    from leanhmm.learning.fit import fit as fit
    from leanhmm.learning.maximise import Prior as Prior
    from leanhmm.learning.online import OnlineLearner as OnlineLearner
    from leanhmm.learning.selection import Selection as Selection
    from leanhmm.learning.selection import select as select
    from leanhmm.learning.selection import standard_errors as standard_errors
    from leanhmm.models.chain import MarkovChain as MarkovChain
    from leanhmm.models.emissions import Bernoulli as Bernoulli
    from leanhmm.models.emissions import Categorical as Categorical
    from leanhmm.models.emissions import CustomEmission as CustomEmission
    from leanhmm.models.emissions import Gaussian as Gaussian
    from leanhmm.models.emissions import GaussianMixture as GaussianMixture
    from leanhmm.models.emissions import Multinomial as Multinomial
    from leanhmm.models.emissions import MultivariateGaussian as MultivariateGaussian
    from leanhmm.models.emissions import MultivariatePoisson as MultivariatePoisson
    from leanhmm.models.emissions import Poisson as Poisson
    from leanhmm.models.hmm import HMM as HMM
    from leanhmm.models.hmm import sample as sample
    from leanhmm.models.kinetics import Kinetics as Kinetics
    from leanhmm.models.kinetics import kinetics as kinetics
    from leanhmm.models.superposition import superpose as superpose
    from leanhmm.reduction.discretize import Discretization as Discretization
    from leanhmm.reduction.discretize import discretize as discretize
    from leanhmm.reduction.exact import lump as lump
    from leanhmm.reduction.exact import lumpings as lumpings
    from leanhmm.reduction.filters import ReducedFilter as ReducedFilter
    from leanhmm.reduction.filters.sources import ApproximateFilter as ApproximateFilter
    from leanhmm.reduction.lumpability import Lumpability as Lumpability
    from leanhmm.reduction.lumpability import is_lumpable as is_lumpable
    from leanhmm.reduction.nearest import nearest_lumpable as nearest_lumpable
    from leanhmm.reduction.reduce import ErrorCurve as ErrorCurve
    from leanhmm.reduction.reduce import error_curve as error_curve
    from leanhmm.reduction.reduce import reduce as reduce
    from leanhmm.reduction.result import Reduction as Reduction
else:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"{__name__}.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
