"""Approximate reduction: its error on public models, the speed of its filters, and the speed of its search.

LEANHMM_DATA=... python benchmarks/reduction.py [--only alanine|chromatin|filters|search]
"""

import time

import numpy as np
import scipy.sparse

import leanhmm as lh
from chains import nearly_lumpable, sparse_blocks
from leanhmm.reduction.partitions import by_first_state
from timing import best_time, data_folder, run_parts


def alanine():
    from deeptime.markov import pcca

    chain = lh.load(data_folder() / "md/ala2_tProb.mtx")
    reductions = {
        "`reduce(chain, 5)`": lh.reduce(chain, 5),
        '`objective="timescales"`': lh.reduce(chain, 5, objective="timescales"),
        "MSMBuilder's reference lumping": lh.reduce(
            chain, partition=np.loadtxt(data_folder() / "md/ala2_MacroMapping.dat")
        ),
        "deeptime's PCCA+, crisp": lh.reduce(chain, partition=pcca(chain.transition.toarray(), 5).assignments),
    }
    print("| Partition | Nats lost a step | Slowest timescales |\n|---|---|---|")
    print(f"| None: 100 states | 0 | {', '.join(f'{time:.2f}' for time in chain.timescales(4))} |")
    for name, reduction in reductions.items():
        print(f"| {name} | {reduction.error:.4f} | {', '.join(f'{time:.2f}' for time in reduction.timescales.after)} |")


def read_chromhmm(path):
    (n, marks, *_), *rows = (line.split() for line in path.read_text().splitlines())
    initial, matrix, probs = np.zeros(int(n)), np.zeros((int(n), int(n))), np.zeros((int(n), int(marks)))
    for kind, state, *rest in rows:
        if kind == "probinit":
            initial[int(state) - 1] = rest[0]
        elif kind == "transitionprobs":
            matrix[int(state) - 1, int(rest[0]) - 1] = rest[1]
        elif rest[-2] == "1":
            probs[int(state) - 1, int(rest[0])] = rest[-1]
    return lh.HMM(matrix, lh.Bernoulli(probs), initial)


def chromatin():
    for name, sizes in (
        ("scchromhmm_model_12_v2", range(1, 13)),
        ("chromgene_model_37", [1, 2, 4, 8, 13, 16, 20, 25, 30, 37]),
    ):
        curve = lh.error_curve(read_chromhmm(data_folder() / f"chromhmm/{name}.txt"), sizes)
        print(f"| {name} | {' | '.join(map(str, curve.sizes))} |\n|{'---|' * (len(sizes) + 1)}")
        for title, values in ("Nats lost a step", curve.errors), ("Standard error", curve.standard_errors):
            print(f"| {title} | {' | '.join(f'{value:.4f}' for value in values)} |")
        print()


def filters(n=1000, m=32, length=20_000):
    rng, (matrix, blocks) = np.random.default_rng(0), nearly_lumpable(n, m, noise=0.3)
    symbols = 0.8 * rng.dirichlet(np.full(64, 0.05), m)[blocks] + 0.2 * rng.dirichlet(np.full(64, 0.05), n)
    print(
        "| Emission | Filter | Time a sample | Faster than the full filter | Block error | State error |\n|---|---|---|---|---|---|"
    )
    for emission in lh.Categorical(symbols), lh.Gaussian(blocks + rng.uniform(-0.5, 0.5, n), 0.1):
        model = lh.HMM(matrix, emission)
        reduction, (states, y) = lh.reduce(model, m), lh.sample(model, length, seed=1)
        calls = {"full": lambda model=model, y=y: lh.filter(model, y)}
        calls["blocks"] = lambda reduction=reduction, y=y: lh.filter(reduction.model, y)
        for method in "factored", "two-pass", "mass":
            live = lh.ReducedFilter(reduction, method)
            calls[method] = lambda live=live, y=y: live.new_sequence() or live.update(y)
        for name, call in calls.items():
            seconds, laws = best_time(call, seconds=1.0)
            if name == "full":
                full = seconds
            by_block = laws if name == "blocks" else laws @ np.eye(m)[reduction.partition]
            block_error = np.mean(by_block.argmax(axis=1) != reduction.partition[states])
            state_error = "" if name == "blocks" else f"{np.mean(laws.argmax(axis=1) != states):.2%}"
            times = f"{1e6 * seconds / length:.2f} µs | {full / seconds:.1f}x"
            print(f"| {emission.family} | {name} | {times} | {block_error:.2%} | {state_error} |", flush=True)


def search():
    matrix, blocks = nearly_lumpable(1000, 32, noise=1.0)
    side = scipy.sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(316, 316))
    cases = {
        "Dense chain, planted blocks": (lh.MarkovChain(matrix), blocks),
        "Dense Gaussian HMM, planted blocks": (
            lh.HMM(matrix, lh.Gaussian(np.argsort(np.argsort(blocks)) / 30, 0.3)),
            blocks,
        ),
        "Sparse chain, planted blocks": sparse_blocks(100_000, 20),
        "Walk on a square grid": (lh.MarkovChain.from_counts(scipy.sparse.kronsum(side, side)), None),
    }
    lh.reduce(lh.MarkovChain(nearly_lumpable(60, 3)[0]), 3)  # Compiles.
    print("| Model | States | Blocks | Time | Nats lost a step | Planted blocks found |\n|---|---|---|---|---|---|")
    for name, (model, planted) in cases.items():
        size, start = 50 if planted is None else planted.max() + 1, time.perf_counter()
        reduction = lh.reduce(model, size)
        seconds, found = time.perf_counter() - start, ""
        if planted is not None:
            pairs = scipy.sparse.csr_array((np.ones(len(planted)), (reduction.partition, planted))).toarray()
            exactly = np.array_equal(reduction.partition, by_first_state(planted))
            found = "exactly" if exactly else f"{pairs.max(axis=1).sum() / len(planted):.3%} of states"
        print(
            f"| {name} | {model.n_states:,} | {size} | {seconds:.1f} s | {reduction.error:.3g} | {found} |", flush=True
        )


if __name__ == "__main__":
    run_parts({"alanine": alanine, "chromatin": chromatin, "filters": filters, "search": search}, __doc__)
