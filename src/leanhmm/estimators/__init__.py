"""scikit-learn estimators with hmmlearn's interface: `from leanhmm import estimators as hmm`."""

try:
    from leanhmm.estimators.base import ConvergenceMonitor
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"leanhmm.estimators needs scikit-learn: pip install scikit-learn ({error})") from None
from leanhmm.estimators.counts import CategoricalHMM, MultinomialHMM, PoissonHMM
from leanhmm.estimators.gaussian import GMMHMM, GaussianHMM

__all__ = ["GMMHMM", "CategoricalHMM", "ConvergenceMonitor", "GaussianHMM", "MultinomialHMM", "PoissonHMM"]
