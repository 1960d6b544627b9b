"""The main job on a simulated recording."""

import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

import leanhmm as lh

_LENGTH = 500_000


def demo(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The report. [default: a temporary file]")
    ] = None,
) -> None:
    """Learn, reduce and decode a built-in simulated recording."""
    import numpy as np

    from leanhmm.cli.describe import describe_reduction
    from leanhmm.cli.page import write_report
    from leanhmm.io.recordings import Recording

    # A channel that is closed or open, with two conductances of each that it flickers between.
    gating = np.kron([[0.995, 0.005], [0.01, 0.99]], [[0.6, 0.4], [0.5, 0.5]])
    truth = lh.HMM(gating, lh.Gaussian([0.0, 1.0, 2.0, 3.0], 0.3))
    states, y = lh.sample(truth, _LENGTH, seed=1)
    print(f"1. Simulated {_LENGTH:,} samples of a noisy channel: closed at levels 0 and 1, open at 2 and 3.\n")

    learner = lh.OnlineLearner(n_states=4)
    for chunk in np.array_split(y, 10):
        learner.update(chunk)
    model = learner.model
    print("2. Learned a model in one pass, told only that there are 4 states.", model, sep="\n")
    decoded = lh.decode(model, y)
    best = np.mean(lh.decode(truth, y) == states)
    print(f"It decodes {np.mean(decoded == states):.2%} of the states correctly; the true model gets {best:.2%}.\n")

    reduction = lh.reduce(model, n_states=2)
    print(f"3. {describe_reduction(reduction)}\n")

    blocks = reduction.partition
    print("4. Decoded closed or open.")
    for name, hmm, block_of in ("full", model, blocks), ("reduced", reduction.model, np.arange(2)):
        lh.decode(hmm, y[:5000])  # So that loading the kernels is not timed.
        start = time.perf_counter()
        estimate = lh.decode(hmm, y)
        milliseconds = 1e3 * (time.perf_counter() - start)
        print(f"  {name:>7} model: {np.mean(block_of[estimate] == blocks[states]):.2%} right, in {milliseconds:.0f} ms")
    output = output or Path(tempfile.mkdtemp(prefix="leanhmm-"), "demo.html")
    write_report(output, "A simulated channel", model, Recording([y], 1e-4, "current", None, []))
    print(f"\n5. Wrote a report with pictures and checks: {output.resolve().as_uri()}")
    print("\nOn your own data: leanhmm fit FILE -o model.json, then leanhmm report model.json FILE -o report.html")
