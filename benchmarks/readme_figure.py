"""Draw the README's picture, from a simulated patch of three channels.

python benchmarks/readme_figure.py
"""

from pathlib import Path

import matplotlib.pyplot as plt

import leanhmm as lh
from leanhmm import plot

channel = lh.HMM([[0.99, 0.01], [0.02, 0.98]], lh.Gaussian([0, 1], 0.17))
_, y = lh.sample(lh.superpose([channel], copies=3), 50_000, seed=3)
model = lh.fit(y, n_states=4).model

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 2.6), width_ratios=[3, 1], layout="constrained")
plot.trace(model, y[:1500], interval=1e-4, name="Current (pA)", ax=left)
plot.histogram(model, y, name="Current (pA)", ax=right)
figure.savefig(Path(__file__).parent.parent / "docs" / "figures" / "trace.png", dpi=110)
