"""Levels with autoregressive noise: y[t] = level[t] + e[t], where e[t] = sum_k ar[k] e[t - 1 - k] + white noise.

The density depends on the last few states and samples. So a state here is a history (see `Shift`), and an
observation is a window: a sample and then those before it. A window with a gap gives no evidence.
"""

from collections.abc import Container
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from leanhmm.compute.arrays import Array, Floats, Ints
from leanhmm.errors import InputError
from leanhmm.models.checks import finite_array
from leanhmm.models.emissions.base import Emission
from leanhmm.models.emissions.gaussian import NARROWEST, Gaussian
from leanhmm.models.transitions.shift import check_histories


class Autoregressive(Emission):
    """`base` has the levels, and the deviation of the white noise, which all states share."""

    family = "gaussian"

    def __init__(self, base: Gaussian, ar: ArrayLike) -> None:
        if not isinstance(base, Gaussian) or np.ptp(base.stds) > 1e-12 * base.stds[0]:
            raise InputError("autoregressive noise needs a Gaussian emission whose states share one deviation")
        self.base, self.ar = base, finite_array("ar", ar, "order")
        check_histories(base.n_states, len(self.ar))
        self._whitener, self._std = np.append(1, -self.ar), float(base.stds[0])
        self._histories = np.indices((base.n_states,) * len(self._whitener)).reshape(len(self._whitener), -1).T
        # Statistics are moments of windows, measured from this centre in units of the deviation.
        self._centre = float(base.means.mean())
        self._levels = (base.means[self._histories] - self._centre) / self._std
        self.white = Gaussian(self._std * self._levels @ self._whitener, self._std)

    @property
    def means(self) -> Floats:
        return self.base.means

    @property
    def stds(self) -> Floats:
        return self.base.stds

    @property
    def lags(self) -> int:
        return len(self.ar)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self._whitener),)

    @property
    def n_states(self) -> int:
        return len(self._histories)

    @property
    def parameters(self) -> dict[str, Floats]:
        return {**self.base.parameters, "ar": self.ar}

    @property
    def n_parameters(self) -> int:
        return self.base.design().shape[1] + 1 + len(self.ar)

    def __reduce__(self) -> Any:
        return type(self), (self.base, self.ar)

    @property
    def expects(self) -> str:
        return self.base.expects

    def accepts(self, values: Array) -> Array:
        return self.base.accepts(values)

    def fill_log_likelihood(self, values: Floats, out: Floats) -> bool:
        return not np.isinf(values).any() and self.white.fill_log_likelihood(self.whitened(values), out)

    def whitened(self, windows: Floats) -> Floats:
        """Return what `white` reads, for windows along axis 1."""
        return self._whitener @ (windows - self._centre)

    def _products(self, windows: Floats) -> Floats:
        """Return the products of (1, *window) with itself, along axis 1."""
        scaled = np.concatenate([np.ones_like(windows[:, :1]), (windows - self._centre) / self._std], axis=1)
        scaled = np.where(np.isnan(scaled).any(axis=1, keepdims=True), 0.0, scaled)
        return (scaled[:, :, None] * scaled[:, None]).reshape(len(scaled), -1, *windows.shape[2:])

    def statistics(self, values: Floats, weights: Floats) -> Floats:
        return (weights @ self._products(values).swapaxes(1, 2)).sum(axis=0)

    def statistics_by_sample(self, values: Floats) -> Floats:
        return self._products(values)[:, None]

    def own_statistics(self) -> Floats:
        # Any spread of the earlier samples will do. The present one follows from them and the white noise.
        noise = np.eye(len(self._whitener) + 1)[:, 1:]
        noise[1, 1:] = self.ar
        return self._products(self._std * self._levels + self._centre) + (noise @ noise.T).ravel()

    def _transformed(self, statistics: Floats, scale: float, shifts: Floats) -> Floats:
        """Return the moments of scale * window + shifts, as a matrix for each history."""
        size = len(self._whitener) + 1
        change = np.tile(scale * np.eye(size), (len(shifts), 1, 1))
        change[:, 0, 0], change[:, 1:, 0] = 1, shifts
        return change @ statistics.reshape(*statistics.shape[:-1], size, size) @ change.swapaxes(1, 2)

    def rebased(self, statistics: Floats, gatherer: Self) -> Floats:
        shifts = np.full((1, 1), (gatherer._centre - self._centre) / self._std)
        return self._transformed(statistics, gatherer._std / self._std, shifts).reshape(statistics.shape)

    def reestimate(self, statistics: Floats, resolution: float, fixed: Container[str] = ()) -> Self:
        total = statistics[:, 0]
        if not total.sum() > 0:
            return self
        design, ar = self.base.design().toarray()[self._histories], self.ar
        step, moments = np.zeros(design.shape[2]), self._transformed(statistics, 1, -self._levels)
        for _ in range(3):  # The coefficients given the levels, then the reverse.
            if "ar" not in fixed:
                pooled = moments[:, 1:, 1:].sum(axis=0)
                ar = ar + np.linalg.lstsq(pooled[1:, 1:], pooled[1:, 0] - pooled[1:, 1:] @ ar)[0]
            whitener = np.append(1, -ar)
            if "means" not in fixed:
                rows = whitener @ design
                step += np.linalg.lstsq(rows.T * total @ rows, rows.T @ (moments[:, 0, 1:] @ whitener), rcond=1e-12)[0]
                moments = self._transformed(statistics, 1, -self._levels - design @ step)
        std = self._std * np.sqrt(max(whitener @ moments[:, 1:, 1:].sum(axis=0) @ whitener / total.sum(), 1e-14))
        std = self._std if "stds" in fixed else max(std, min(NARROWEST * resolution, self._std))
        return type(self)(self.base.moved(self._std * step, std), ar)

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        from scipy.signal import lfilter

        noise = lfilter([self._std], self._whitener, rng.standard_normal(len(states) + 1000))[1000:]
        return self.base.means[self._histories[states, 0]] + noise

    def moments(self) -> tuple[Floats, Floats]:
        means, variances = self.base.moments()
        return means[self._histories[:, 0]], variances[self._histories[:, 0]]

    def overlap(self, first: Ints, second: Ints) -> Floats:
        a, b = self._histories[first, 0], self._histories[second, 0]
        return np.where(a == b, 0.0, self.base.overlap(a, b))
