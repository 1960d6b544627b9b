"""Lump chains beside Storm, each starting from its own chain in memory, and read their `.tra` files.

LEANHMM_DATA=... python benchmarks/lumping.py [--sizes 1e5 1e6 1e7] [--only public|generated|huge]

stormpy 2 needs Python 3.12.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import leanhmm as lh
from chains import FAMILIES
from timing import best_time, data_folder, geometric_mean

PUBLIC = [
    "die.tra",
    "cluster2.drn",
    "brp_64_5.tra.gz",
    "crowds5_5.tra",
    "nand_20_1.tra.gz",
    "crowds_5_10.tra.gz",
    "herman13.tra.gz",
]


def compare(name, chain):
    import stormpy

    names = [label for label in chain.labels if label != "init"]
    chain = (lh.MarkovChain.from_rates if chain.continuous else lh.MarkovChain)(chain.transition, chain.labels)
    with tempfile.TemporaryDirectory() as folder:
        tra, lab = str(Path(folder, "chain.tra")), str(Path(folder, "chain.lab"))
        lh.save(chain, tra)
        reading = best_time(lambda: lh.load(tra))[0]
        storm_reading, peer = best_time(lambda: stormpy.build_model_from_explicit(tra, lab))
    properties = stormpy.parse_properties(";".join(f'P=? [X "{label}"]' for label in names))
    seconds, ours = best_time(lambda: lh.lump(chain).model)
    storm_seconds, theirs = best_time(lambda: stormpy.transformations.perform_bisimulation(peer, properties))
    assert ours.n_states == theirs.nr_states, (name, ours.n_states, theirs.nr_states)
    print(
        f"| {name} | {chain.n_states:,} | {chain.n_transitions:,} | {ours.n_states:,} | {1e3 * seconds:,.2f} ms "
        f"| {storm_seconds / seconds:.1f}x | {storm_reading / reading:.1f}x |",
        flush=True,
    )
    return storm_seconds / seconds


def huge():
    chain = FAMILIES["few blocks"](10**8)
    start = time.perf_counter()
    blocks = lh.lump(chain).model.n_states
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{chain.n_transitions:,} transitions to {blocks} blocks in {time.perf_counter() - start:.0f} s; {peak:.1f} GB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=float, nargs="+", default=[1e5, 1e6, 1e7])
    parser.add_argument("--only", choices=["public", "generated", "huge"])
    options, ratios = parser.parse_args(), []
    if options.only == "huge":
        return huge()
    print("| Chain | States | Transitions | Blocks | Lumping | Faster than Storm | Reading, faster than Storm |")
    print("|---|---|---|---|---|---|---|")
    if options.only != "generated":
        ratios += [compare(name.split(".")[0], lh.load(data_folder() / "model_checking" / name)) for name in PUBLIC]
    if options.only != "public":
        ratios += [compare(name, make(int(size))) for name, make in FAMILIES.items() for size in options.sizes]
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}x, lowest {min(ratios):.1f}x")


if __name__ == "__main__":
    main()
