"""Autoregressive noise and a drifting baseline."""

import itertools

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import examples
import leanhmm as lh
from leanhmm.io.series import read_series

PLAIN = lh.HMM([[0.97, 0.03], [0.06, 0.94]], lh.Gaussian([0, 1], 0.2))
HUMMING = PLAIN.with_noise(ar=[0.6, 0.2])


def test_autoregression_matches_enumeration():
    y, matrix = np.array([0.1, 0.9, 1.3, 0.2, 0.6, -0.3]), PLAIN.transition.toarray()
    paths = np.array(list(itertools.product([0, 1], repeat=6)))
    noise = y - paths
    joint = PLAIN.initial[paths[:, 0]] * matrix[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    joint *= stats.norm.pdf(noise[:, 2:] - 0.6 * noise[:, 1:-1] - 0.2 * noise[:, :-2], scale=0.2).prod(axis=1)
    assert lh.log_likelihood(HUMMING, y) == approx(np.log(joint.sum()))
    assert lh.smooth(HUMMING, y)[:, 1] == approx(joint @ paths / joint.sum())
    assert np.array_equal(lh.viterbi(HUMMING, y), paths[joint.argmax()])


def test_hamiltons_published_fit(data):
    fit = lh.fit(read_series(data / "classic/hamilton_rgnp.csv"), 2, ar=4, stationary=True)
    assert fit.log_likelihood > -181.26339 - 1e-3
    published = lh.HMM(
        [[0.754673, 0.245327], [0.095915, 0.904085]], lh.Gaussian([-0.358811, 1.163516], np.exp(-0.262658))
    )
    published = published.with_noise([0.013486, -0.057521, -0.246983, -0.212923])
    assert lh.log_likelihood(published, read_series(data / "classic/hamilton_rgnp.csv")) == approx(-181.26339, abs=1e-4)


@pytest.mark.parametrize("options", [{"ar": 2}, {"drift": 1000}, {"ar": 2, "drift": 1000, "sources": 1}])
def test_batch_and_stream_learn_and_decode(options, tmp_path):
    states, y = lh.sample(HUMMING if "ar" in options else PLAIN, 30_000, seed=0)
    wander = 1.5 * np.sin(np.arange(len(y)) / 4000) * ("drift" in options)
    y = y + wander
    y[7000:7020] = np.nan
    lh.save(lh.fit(y, 2, **options, tol=1e-7).model, tmp_path / "m.json")
    model = lh.load(tmp_path / "m.json")
    assert np.mean(lh.decode(model, y) == states) > 0.98
    if "drift" in options:
        assert np.std(lh.baseline(model, y) - wander) < 0.06
    if "ar" in options:
        assert model.ar == approx([0.6, 0.2], abs=0.04)
    np.testing.assert_allclose(
        np.vstack([*map(lh.Filter(model).update, examples.chunks(y))]), lh.filter(model, y), atol=1e-9
    )

    whole, pieces = (lh.OnlineLearner(2, **options, warm_up=2048) for _ in range(2))
    laws, rows = whole.update(y), []
    for chunk in examples.chunks(y):
        rows.append(pieces.update(chunk))
        if len(chunk) == 150:
            lh.save(pieces, tmp_path / "c.json")
            pieces = lh.load(tmp_path / "c.json")
    np.testing.assert_allclose(np.vstack(rows), laws, atol=1e-7)
    assert np.mean(laws.argmax(axis=1)[3000:] == states[3000:]) > 0.97


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lh.fit(np.arange(99.0), 10, ar=6), "over the limit"),
        (lambda: lh.fit(np.arange(99), 2, "poisson", drift=True), "for Gaussian"),
        (lambda: lh.fit(np.arange(99.0), 2, identical=True), "give their number"),
        (lambda: lh.fit(np.arange(99.0), 3, sources=2, levels=[0, 2, 2]), "levels must"),
        (lambda: lh.fit(np.arange(99.0), 3, sources=20), "over the search's limit"),
        (lambda: lh.reduce(HUMMING, 1), "autoregression or drift"),
        (lambda: lh.smooth(HUMMING, [0, 1, np.inf]), "inf at index 2"),
        (lambda: lh.separate(PLAIN, [0.0]), "no sources"),
        (lambda: lh.superpose([PLAIN, examples.model(family="poisson")]), "all Gaussian or all Poisson"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(lh.InputError, match=message):
        call()
