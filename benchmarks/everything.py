"""Time the public functions for every emission family and transition structure, on tiny, usual and large inputs.

python benchmarks/everything.py

Each cell is microseconds for 100 samples, then nanoseconds a sample at 30,000 and at 300,000. The first call of each
row, with any compilation, and the peak memory of its largest `decode` are at the end. Set LEANHMM_THREADS=1 to compare.
"""

import time
import tracemalloc

import numpy as np
import scipy.sparse

import leanhmm as lh
from timing import best_time, random_model

N, rng = 9, np.random.default_rng(7)
PLAIN, THREE = random_model(N, 7), random_model(3, 7)
ONWARD = 0.9999 * np.eye(N) + 0.0001 * np.eye(N)[np.minimum(np.arange(N) + 1, N - 1)]
BAND = scipy.sparse.diags_array([0.05, 0.9, 0.05], offsets=[-1, 0, 1], shape=(60, 60))
EMISSIONS = {
    "Gaussian": PLAIN.emission,
    "Poisson": lh.Poisson(3 * np.arange(1, N + 1)),
    "categorical": lh.Categorical(rng.dirichlet(np.ones(20), N)),
    "Bernoulli, 7": lh.Bernoulli(rng.random((N, 7))),
    "multinomial, 7": lh.Multinomial(rng.dirichlet(np.ones(7), N), 10),
    "full Gaussian, 7": lh.MultivariateGaussian(rng.normal(size=(N, 7)), np.eye(7) + 0.2, "tied"),
    "mixture, 3 x 2": lh.GaussianMixture(
        np.full((N, 3), 1 / 3), rng.normal(0, 3, (N, 3, 2)), np.ones((N, 3)), "spherical"
    ),
}
MODELS = {name: lh.HMM(PLAIN.transition, emission) for name, emission in EMISSIONS.items()} | {
    "left to right": lh.HMM(ONWARD, PLAIN.emission, np.eye(N)[0]),
    "sparse band, 60": lh.HMM(lh.MarkovChain.from_counts(BAND).transition, lh.Gaussian(np.arange(60), 0.6)),
    "lumped, 9 in 3": lh.reduce(PLAIN, partition=np.arange(N) // 3).model,
    "two sources": lh.superpose([THREE, THREE]),
    "three copies": lh.superpose(THREE, 3),
    "autoregressive": THREE.with_noise([0.5]),
    "drift": THREE.with_noise(drift=2000),
}
CALLS = {
    "log_likelihood": lh.log_likelihood,
    "filter": lh.filter,
    "smooth": lh.smooth,
    "viterbi": lh.viterbi,
    "EM iteration": lambda model, y: lh.fit(y, start=model, max_iter=1),
    "OnlineLearner": lambda model, y: lh.OnlineLearner(start=model).update(y),
}

print(f"| Model | {' | '.join(CALLS)} | First calls | Memory |\n|{'---|' * (len(CALLS) + 3)}")
for name, model in MODELS.items():
    y, cells, start = lh.sample(model, 300_000, seed=7)[1], [], time.perf_counter()
    for call in CALLS.values():
        call(model, y[:3000])
    first = time.perf_counter() - start
    for call in CALLS.values():
        times = [
            best_time(lambda call=call, model=model, part=y[:size]: call(model, part), 0.01)[0]
            for size in (100, 30_000, 300_000)
        ]
        cells.append(f"{1e6 * times[0]:.0f} / {1e9 * times[1] / 3e4:.0f} / {1e9 * times[2] / 3e5:.0f}")
    tracemalloc.start()
    lh.decode(model, y)
    print(
        f"| {name} | {' | '.join(cells)} | {first:.1f} s | {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB |",
        flush=True,
    )
    tracemalloc.stop()
