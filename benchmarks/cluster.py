"""Time an EM iteration on local Dask workers of one thread each, and count the bytes that it sends.

python benchmarks/cluster.py
"""

import os
import time

import dask.array
import dask.bag
import numpy as np
import psutil
from distributed import Client, LocalCluster

import leanhmm as lh
from timing import random_model


def iteration(y, model):
    """Return the seconds and the loopback bytes of one more iteration."""
    costs = []
    for steps in 1, 1, 6:
        start = time.perf_counter(), psutil.net_io_counters().bytes_sent
        lh.fit(y, start=model, max_iter=steps, tol=0)
        costs.append(np.subtract((time.perf_counter(), psutil.net_io_counters().bytes_sent), start))
    return (costs[2] - costs[1]) / 5


if __name__ == "__main__":
    os.environ["LEANHMM_THREADS"] = "1"
    model = random_model(16)
    parts = [lh.sample(model, 500_000, seed)[1] for seed in range(8)]
    print("| Data | Workers | An iteration | Sent in it |\n|---|---|---|---|")
    print(f"| In memory | one thread | {iteration(parts, model)[0]:.2f} s | |")
    for workers in 1, 2:
        with (
            LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
            Client(cluster),
        ):
            pieces = [dask.delayed(lambda seed: lh.sample(model, 500_000, seed)[1])(seed) for seed in range(8)]
            array = dask.array.concatenate([dask.array.from_delayed(piece, (500_000,), float) for piece in pieces])
            bag = dask.bag.from_delayed([dask.delayed(lambda y: [y])(piece) for piece in pieces])
            for name, y in ("Bag", bag), ("Array", array):
                seconds, sent = iteration(y.persist(), model)
                print(f"| {name} | {workers} | {seconds:.2f} s | {sent / 1000:.0f} kB |", flush=True)
