"""The same estimator twice, as ours and as hmmlearn's, with data drawn from it."""

import numpy as np

from leanhmm import estimators

COVARIANCES = "full", "diag", "spherical", "tied"
CASES = [(name, kind) for name in ("GaussianHMM", "GMMHMM") for kind in COVARIANCES]
CASES += [(name, None) for name in ("CategoricalHMM", "MultinomialHMM", "PoissonHMM")]


def pair(peer, name, covariance, n, d, length, **options):
    rng = np.random.default_rng(d)
    values = {"startprob_": np.full(n, 1 / n), "transmat_": 0.9 * np.eye(n) + 0.1 * rng.dirichlet(np.ones(n), n)}
    if covariance:
        lead = (n, 2) if name == "GMMHMM" else (n,)
        roots = np.eye(d) + rng.normal(0, 0.3 / d**0.5, (*lead, d, d))
        matrices = roots @ roots.swapaxes(-1, -2)
        variances = matrices.diagonal(axis1=-2, axis2=-1)
        forms = {"full": matrices, "diag": variances, "spherical": variances[..., 0], "tied": matrices[..., 0, :, :]}
        values |= {"means_": rng.normal(0, 3 / d**0.5, (*lead, d)), "covars_": forms[covariance]}
        options |= {"covariance_type": covariance}
        if name == "GMMHMM":
            values["weights_"], options["n_mix"] = rng.dirichlet([5, 5], n), 2
    elif name == "PoissonHMM":
        values["lambdas_"] = rng.uniform(1, 12, (n, d))
    else:
        values["emissionprob_"] = rng.dirichlet(np.ones(d + 1), n)
        options |= {"n_trials": 12} if name == "MultinomialHMM" else {}
    both = [getattr(module, name)(n, init_params="", tol=-np.inf, **options) for module in (estimators, peer)]
    for estimator in both:
        for attribute, value in values.items():
            setattr(estimator, attribute, np.array(value))
    return *both, both[0].sample(length, 0)[0]
