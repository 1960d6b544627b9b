"""From a user's words for a family to the proposals that search for it.

A *recipe* is the family's name, then any covariance type and number of components, joined by colons.
"""

import functools
from typing import Any

from leanhmm.errors import InputError
from leanhmm.learning.proposals import SCALAR_PROPOSALS, Proposals
from leanhmm.learning.vector_proposals import (
    CountProposals,
    MixtureProposals,
    MultinomialProposals,
    MultivariateProposals,
)
from leanhmm.models.checks import whole_number
from leanhmm.models.emissions.multivariate import COVARIANCES

_BY_FAMILY: dict[str, type[Proposals]] = SCALAR_PROPOSALS | {
    "multinomial": MultinomialProposals,
    "multivariate_gaussian": MultivariateProposals,
    "multivariate_poisson": CountProposals,
    "gaussian_mixture": MixtureProposals,
}


def has_vectors(y: Any) -> bool:
    """Return whether the data is plainly samples by features: a table, or a list of them, longer than it is wide."""
    listed = isinstance(y, list | tuple) and len(y) > 0
    shape: Any = getattr(y[0] if listed else y, "shape", ())
    return len(shape) == 2 and shape[1] > 1 and (listed or shape[0] > shape[1])


def recipe_for(family: str | None, covariance: str | None, components: int | None, *, vectors: bool) -> str:
    family = "gaussian" if family is None else family
    if not isinstance(family, str) or family not in _BY_FAMILY:
        raise InputError(f"family must be one of {', '.join(map(repr, _BY_FAMILY))}, got {family!r}")
    if covariance not in (None, *COVARIANCES):
        raise InputError(f"covariance must be one of {', '.join(map(repr, COVARIANCES))}, got {covariance!r}")
    if "gaussian" not in family and (covariance or components):
        raise InputError(f"covariance and components are for Gaussian models, but the family is {family!r}")
    if components is not None or family == "gaussian_mixture":
        size = whole_number("components", 2 if components is None else components, 1)
        return f"gaussian_mixture:{covariance or 'full'}:{size}"
    family = f"multivariate_{family}" if vectors and family in ("gaussian", "poisson") else family
    return f"{family}:{covariance or 'full'}" if family == "multivariate_gaussian" else family


@functools.lru_cache
def proposals_for(recipe: str) -> type[Proposals]:
    family, covariance, components = [*recipe.split(":"), "", ""][:3]
    if recipe != recipe_for(
        family, covariance or None, int(components) if components.isdecimal() else None, vectors=False
    ):
        raise InputError(f"{recipe!r} does not name a family")
    kind = _BY_FAMILY[family]
    return (
        type(kind.__name__, (kind,), {"covariance": covariance, "components": int(components or 1)})
        if covariance
        else kind
    )
