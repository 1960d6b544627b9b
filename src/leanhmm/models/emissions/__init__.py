"""Emission families, one to a file."""

from leanhmm.models.emissions.base import FAMILIES, Emission
from leanhmm.models.emissions.bernoulli import Bernoulli
from leanhmm.models.emissions.categorical import Categorical
from leanhmm.models.emissions.count_vectors import Multinomial, MultivariatePoisson
from leanhmm.models.emissions.custom import CustomEmission
from leanhmm.models.emissions.gaussian import Gaussian
from leanhmm.models.emissions.mixture import GaussianMixture
from leanhmm.models.emissions.multivariate import MultivariateGaussian
from leanhmm.models.emissions.poisson import Poisson

__all__ = [
    "FAMILIES",
    "Bernoulli",
    "Categorical",
    "CustomEmission",
    "Emission",
    "Gaussian",
    "GaussianMixture",
    "Multinomial",
    "MultivariateGaussian",
    "MultivariatePoisson",
    "Poisson",
]

for _kind in (
    Gaussian,
    Categorical,
    Poisson,
    Bernoulli,
    MultivariateGaussian,
    GaussianMixture,
    Multinomial,
    MultivariatePoisson,
):
    FAMILIES[_kind.family] = _kind
