"""Time the four main tasks beside hmmlearn and dynamax, and check that all three agree.

python benchmarks/engine.py [--states 2 3 ...] [--seed S] [--only long|many|short]
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import inference

import leanhmm as lh
from timing import as_hmmlearn, best_time, geometric_mean, random_model

jax.config.update("jax_enable_x64", True)

TASKS = ["log-likelihood", "smooth", "viterbi", "EM iteration"]


def leanhmm_calls(model, y):
    return [
        lambda: lh.log_likelihood(model, y),
        lambda: lh.smooth(model, y),
        lambda: lh.viterbi(model, y),
        lambda: lh.fit(y, start=model, max_iter=1, tol=0).model.emission.means,
    ]


def hmmlearn_calls(model, y):
    peer, column = as_hmmlearn(model), np.reshape(y, (-1, 1))
    lengths = [len(one) for one in y] if isinstance(y, list) else None
    return [
        lambda: peer.score(column, lengths),
        lambda: peer.predict_proba(column, lengths),
        lambda: peer.predict(column, lengths),
        lambda: as_hmmlearn(model).fit(column, lengths).means_,
    ]


def dynamax_calls(model, y):
    """Its recursions under one jit with the emissions, on data that is already a device array."""

    def inputs(parameters, one):
        initial, transition, means, stds = parameters
        return initial, transition, jax.scipy.stats.norm.logpdf(one[:, None], means, stds)

    def score(parameters, one):
        return inference.hmm_filter(*inputs(parameters, one)).marginal_loglik

    def smooth(parameters, one):
        return inference.hmm_smoother(*inputs(parameters, one)).smoothed_probs

    def viterbi(parameters, one):
        return inference.hmm_posterior_mode(*inputs(parameters, one))

    def expect(parameters, one):
        posterior = inference.hmm_smoother(*inputs(parameters, one))
        weights = posterior.smoothed_probs
        return posterior.trans_probs, weights.sum(axis=0), one @ weights, one**2 @ weights

    def each(function):
        return jax.vmap(function, (None, 0)) if isinstance(y, list) else function

    def em_step(parameters, data):
        statistics = each(expect)(parameters, data)
        jumps, total, linear, square = (part.sum(axis=0) if isinstance(y, list) else part for part in statistics)
        means = linear / total
        return means, jumps / jumps.sum(axis=1, keepdims=True), square / total - means**2

    parts = model.initial, model.transition.toarray(), model.emission.means, model.emission.stds
    arguments = tuple(map(jnp.asarray, parts)), jnp.asarray(np.asarray(y))
    compiled = [jax.jit(function) for function in (each(score), each(smooth), each(viterbi), em_step)]
    calls = [lambda function=function: jax.block_until_ready(function(*arguments)) for function in compiled]
    return [*calls[:3], lambda: calls[3]()[0]]


def check(task, ours, theirs, tolerance):
    ours, theirs = np.ravel(ours), np.ravel(theirs)
    if task == "log-likelihood":
        np.testing.assert_allclose(ours.sum(), theirs.sum(), rtol=1e-9)
    else:
        np.testing.assert_allclose(ours, theirs, atol=tolerance, err_msg=task)


def compare(model, y, *, with_dynamax=True, compared_tasks=TASKS):
    """Print one row of the table, and return the ratio to the faster peer for each task."""
    samples, cells, ratios = np.size(y), [], []
    # dynamax's smoother drops predictions below 1e-8, so it is held to a looser tolerance.
    peers = [("hmmlearn", hmmlearn_calls(model, y), 1e-7)]
    peers += [("dynamax", dynamax_calls(model, y), 1e-3)] if with_dynamax else []
    for index, (task, call) in enumerate(zip(TASKS, leanhmm_calls(model, y), strict=True)):
        seconds, ours = best_time(call)
        times = {}
        for name, calls, tolerance in peers:
            times[name], theirs = best_time(calls[index])
            if task in compared_tasks:
                check(task, ours, theirs, tolerance)
        ratios.append(min(times.values()) / seconds)
        against = " / ".join(f"{peer_seconds / seconds:.1f}x" for peer_seconds in times.values())
        cells.append(f"{1e9 * seconds / samples:,.1f} ns: {against}")
    print(f"| {model.n_states} | {samples:,} | {' | '.join(cells)} |", flush=True)
    return ratios


def table(title, rows):
    print(f"\n{title}\n\n| States | Samples | {' | '.join(TASKS)} |\n|{'---|' * 6}")
    ratios = np.ravel(list(rows))
    print(f"\nAgainst the faster peer: geometric mean {geometric_mean(ratios):.1f}x, lowest {ratios.min():.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, nargs="+", default=[2, 3, 4, 6, 10, 16, 27, 50, 64, 100, 171, 256])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["long", "many", "short"])
    options = parser.parse_args()
    models = [random_model(n, options.seed) for n in options.states]

    def draw(model, length):
        return lh.sample(model, length, seed=options.seed)[1]

    print("Our time a sample, and how many times faster that is than hmmlearn / dynamax.")
    if options.only in (None, "long"):
        lengths = [int(np.clip(1e8 / model.n_states**2, 20_000, 1_000_000)) for model in models]
        table("One long sequence", (compare(m, draw(m, length)) for m, length in zip(models, lengths, strict=True)))
    if options.only in (None, "many"):
        few = [model for model in models if model.n_states <= 30]
        table("10,000 sequences of 50", (compare(m, list(draw(m, 500_000).reshape(-1, 50))) for m in few))
    if options.only in (None, "short"):
        # With so few samples some states go unseen, and the libraries differ in what EM does with those.
        rows = (compare(m, draw(m, 100), with_dynamax=False, compared_tasks=TASKS[:3]) for m in models)
        table("One sequence of 100, against hmmlearn", rows)


if __name__ == "__main__":
    main()
