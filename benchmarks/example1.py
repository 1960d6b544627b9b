"""Example 1 of White, Mahony and Brushe (2000): a 4-bit shift register seen through a noisy code."""

import numpy as np

import leanhmm as lh

BLOCKS = np.arange(16) % 8
MATRIX = (np.arange(16) // 2 == BLOCKS[:, None]) / 2
# The paper's equation (23). The row of state 7 sums to 0.98 as printed.
PRINTED = np.array(
    [
        [0.8393, 0.0094, 0.0802, 0.0711],
        [0.0416, 0.0311, 0.0681, 0.8593],
        [0.0147, 0.9283, 0.0138, 0.0432],
        [0.0315, 0.073, 0.8614, 0.0341],
        [0.055, 0.0261, 0.8501, 0.0688],
        [0.0666, 0.8095, 0.0668, 0.0571],
        [0.0148, 0.0494, 0.0027, 0.9331],
        [0.8397, 0.0688, 0.0021, 0.0694],
        [0.0477, 0.0316, 0.0659, 0.8548],
        [0.8622, 0.0331, 0.0457, 0.059],
        [0.0725, 0.0278, 0.8385, 0.0612],
        [0.0581, 0.8787, 0.0059, 0.0574],
        [0.0765, 0.9017, 0.0078, 0.014],
        [0.0355, 0.0082, 0.9084, 0.0479],
        [0.8257, 0.0671, 0.0587, 0.0485],
        [0.0724, 0.071, 0.0393, 0.8173],
    ]
)
# The part of each symbol's probability that is noise, in units of eps. Estimated from the printed matrix.
NOISE = np.array(
    [
        [0.5, 0.118, 1.0, 0.889],
        [0.508, 0.38, 0.832, 0.5],
        [0.166, 0.5, 0.156, 0.489],
        [0.384, 0.89, 0.5, 0.416],
        [0.679, 0.322, 0.5, 0.85],
        [0.864, 0.5, 0.866, 0.741],
        [0.167, 0.556, 0.03, 0.5],
        [0.5, 0.86, 0.026, 0.868],
        [0.586, 0.388, 0.809, 0.5],
        [0.5, 0.403, 0.557, 0.719],
        [0.908, 0.348, 0.5, 0.766],
        [0.694, 0.5, 0.071, 0.686],
        [0.891, 0.5, 0.091, 0.163],
        [0.41, 0.095, 0.5, 0.554],
        [0.5, 0.853, 0.746, 0.617],
        [0.93, 0.912, 0.505, 0.5],
    ]
)


def model(eps=None):
    weights = PRINTED if eps is None else np.eye(4)[PRINTED.argmax(axis=1)] + eps * NOISE
    return lh.HMM(MATRIX, lh.Categorical(weights / weights.sum(axis=1, keepdims=True)), np.full(16, 1 / 16))
