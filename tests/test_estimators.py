"""The estimators, against hmmlearn."""

import pickle

import numpy as np
import pytest
from pytest import approx
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import leanhmm as lh
from estimator_cases import CASES, pair
from leanhmm import estimators as hmm

peer = pytest.importorskip("hmmlearn.hmm")
pytestmark = pytest.mark.filterwarnings("ignore:::hmmlearn")

ATTRIBUTES = "startprob_", "transmat_", "means_", "covars_", "weights_", "emissionprob_", "lambdas_"
PRIORS = {
    "GaussianHMM": {"means_prior": 1.0, "means_weight": 2.0, "covars_prior": 0.1, "covars_weight": 6},
    "GMMHMM": {"weights_prior": 3.0, "means_prior": 1.0, "means_weight": 2.0, "covars_prior": 0.1, "covars_weight": 6},
    "CategoricalHMM": {"emissionprob_prior": 2.5},
    "MultinomialHMM": {},
    "PoissonHMM": {"lambdas_prior": 50.0, "lambdas_weight": 20.0},
}


@pytest.mark.parametrize(("name", "covariance"), CASES)
@pytest.mark.parametrize(("features", "setting"), [(1, "plain"), (3, "plain"), (5, "priors"), (2, "some")])
def test_the_same_steps_and_answers(name, covariance, features, setting):
    options = {
        "priors": {"startprob_prior": 2.0, "transmat_prior": 1.5, **PRIORS[name]},
        "some": {"params": "tm" if covariance else "t"},
    }
    ours, theirs, X = pair(peer, name, covariance, 3, features, 2400, n_iter=4, **options.get(setting, {}))
    lengths = [2000, 1, 399]
    ours.fit(X, lengths), theirs.fit(X, lengths)
    for attribute in ATTRIBUTES:
        if hasattr(theirs, attribute) and not (
            attribute == "covars_" and (name, covariance) == ("GaussianHMM", "spherical")
        ):
            np.testing.assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-7, atol=1e-9)
    assert list(ours.monitor_.history) == approx(list(theirs.monitor_.history), rel=1e-9)
    assert (ours.monitor_.iter, ours.monitor_.converged) == (theirs.monitor_.iter, theirs.monitor_.converged)
    # hmmlearn counts only one state's mixture weights as parameters.
    for method in "score", "predict_proba", "predict", *(("aic", "bic") if name != "GMMHMM" else ()):
        np.testing.assert_allclose(getattr(ours, method)(X, lengths), getattr(theirs, method)(X, lengths), 1e-9, 1e-7)
    for algorithm in "viterbi", "map":
        assert ours.decode(X, lengths, algorithm)[0] == approx(theirs.decode(X, lengths, algorithm)[0])
    assert ours.get_stationary_distribution() == approx(theirs.get_stationary_distribution())
    assert ours.get_params().keys() == theirs.get_params().keys()


@pytest.mark.parametrize(("name", "covariance"), CASES)
@pytest.mark.parametrize("features", [1, 3])
def test_left_to_itself_it_does_as_well_as_the_truth(name, covariance, features, tmp_path):
    truth, _, X = pair(peer, name, covariance, 2, features, 1500)
    fitted = clone(truth).set_params(init_params="stmcwel", random_state=0, n_iter=20).fit(X)
    assert fitted.score(X) > truth.score(X) - 1
    assert pickle.loads(pickle.dumps(fitted)).score(X) == fitted.score(X)
    lh.save(fitted.to_model(), tmp_path / "m.json")
    assert type(fitted).from_model(lh.load(tmp_path / "m.json")).score(X) == approx(fitted.score(X))
    assert fitted.filter(X)[99] == approx(fitted.predict_proba(X[:100])[-1])
    online = clone(fitted)
    for chunk in np.split(X, 3):
        online.partial_fit(chunk)
    assert online.score(X) > truth.score(X) - 80


def test_grid_search_missing_values_and_covariances_that_read_back():
    truth, _, X = pair(peer, "GaussianHMM", "diag", 2, 2, 600)
    X[::7, 0] = np.nan
    assert (
        GridSearchCV(hmm.GaussianHMM(random_state=0), {"n_components": [1, 2]}, cv=2)
        .fit(X)
        .best_params_["n_components"]
        == 2
    )
    score, truth.covars_ = truth.score(X), truth.covars_
    assert truth.score(X) == score
    with pytest.raises(ValueError, match="lengths"):
        truth.score(X, [5, 5])


def test_a_model_set_by_hand_samples_and_a_partial_start_keeps_its_zeros():
    truth = hmm.GaussianHMM(3, "full")
    truth.startprob_, truth.transmat_ = np.eye(3)[0], np.array([[0.98, 0.02, 0], [0, 0.98, 0.02], [0.02, 0, 0.98]])
    truth.means_, truth.covars_ = np.array([[0.0, 0], [9, -9], [20, 20]]), np.tile(np.eye(2), (3, 1, 1))
    X, states = truth.sample(2000, random_state=np.random.RandomState(5))
    assert (truth.predict(X) == states).all()
    assert truth.sample(5, random_state=1, currstate=2)[1][0] == 2

    ring = hmm.GaussianHMM(3, "diag", init_params="cm", params="cmt", random_state=0)
    ring.startprob_, ring.transmat_ = truth.startprob_, (truth.transmat_ > 0) / 2
    ring.fit(X.tolist())
    assert (ring.transmat_[truth.transmat_ == 0] == 0).all()
    assert (ring.startprob_ == truth.startprob_).all()


@pytest.mark.parametrize(("name", "covariance"), CASES)
def test_parameters_edited_in_place_take_effect(name, covariance):
    ours, _, X = pair(hmm, name, covariance, 3, 2, 200)
    arrays = [value for value in vars(ours).values() if isinstance(value, np.ndarray) and len(value) == 3]
    assert len(arrays) >= 3
    for array in arrays:
        ours.score(X)
        array[:] = array[::-1].copy()
        assert ours.score(X) == pickle.loads(pickle.dumps(ours)).score(X)
