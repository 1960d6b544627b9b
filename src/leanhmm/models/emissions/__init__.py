"""Emission families, one to a file."""

from leanhmm.models.emissions.base import Emission
from leanhmm.models.emissions.bernoulli import Bernoulli
from leanhmm.models.emissions.categorical import Categorical
from leanhmm.models.emissions.gaussian import Gaussian
from leanhmm.models.emissions.poisson import Poisson

__all__ = ["FAMILIES", "Bernoulli", "Categorical", "Emission", "Gaussian", "Poisson"]

FAMILIES: dict[str, type[Emission]] = {kind.family: kind for kind in (Gaussian, Categorical, Poisson, Bernoulli)}
