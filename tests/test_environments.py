"""Threads, forks, Ctrl-C and an install that cannot be written to."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import examples
import leanhmm as lh

SETUP = """
import os, numpy as np, leanhmm as lh
model = lh.HMM(np.full((40, 40), 1 / 40), lh.Gaussian(np.arange(40), 1))
y = np.random.default_rng(0).uniform(0, 40, 100_000)
score = lh.log_likelihood(model, y)
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def test_calls_from_several_threads():
    model = examples.levels(range(8))
    ys = [lh.sample(model, 100_000, seed)[1] for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda y: lh.smooth(model, y), ys))
    assert all(np.array_equal(result, lh.smooth(model, y)) for result, y in zip(together, ys, strict=True))


@posix
def test_a_call_after_a_fork():
    script = SETUP + "if not os.fork(): os._exit(lh.log_likelihood(model, y) != score)\nassert not os.wait()[1]"
    assert subprocess.run([sys.executable, "-W", "ignore", "-c", script], timeout=120).returncode == 0


@posix
def test_ctrl_c_stops_a_long_call():
    # A shell starts its background jobs with the signal ignored, and children inherit that.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    script = SETUP + listen + "print(flush=True)\nlh.log_likelihood(model, np.broadcast_to(1.0, 10**11))"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        process.send_signal(signal.SIGINT)
        try:
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_with_nowhere_to_keep_compiled_code():
    # numba finds no place for a cache if it may use only a folder that the user has not named.
    settings = {**os.environ, "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    script = "import leanhmm as lh; print(lh.MarkovChain([[0, 1], [1, 0]]).stationary())"
    assert subprocess.check_output([sys.executable, "-c", script], env=settings, text=True).strip() == "[0.5 0.5]"
