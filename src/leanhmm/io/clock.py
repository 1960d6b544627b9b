"""The times of a recording: their usual step, and where they depart from it."""

import numpy as np
import pyarrow
import pyarrow.compute

from leanhmm.compute.arrays import Floats


def as_numbers(times: pyarrow.Array) -> Floats | None:
    """Return numbers as they are and dates as seconds; None for anything else."""
    dates = pyarrow.timestamp("us"), pyarrow.timestamp("us", "UTC")
    for kind in dates if pyarrow.types.is_temporal(times.type) else (pyarrow.float64(), *dates):
        try:
            cast = times.cast(kind, safe=False)
        except pyarrow.ArrowException:
            continue
        if cast.null_count:
            return None
        values = np.frombuffer(cast.buffers()[1], "i8" if kind in dates else "f8", len(cast), 8 * cast.offset)
        return values / 1e6 if kind in dates else values
    return None


class Clock:
    """`interval` is the usual step among the first samples. A step is uneven if it is off by over a quarter."""

    def __init__(self) -> None:
        self.interval: float | None = None
        self.uneven, self.first_uneven = 0, 0
        self._last, self._seen = np.nan, 0

    def new_sequence(self) -> None:
        self._last = np.nan

    def advance(self, times: pyarrow.Array) -> None:
        if len(times) and (numbers := as_numbers(times)) is not None:
            steps, self._last = np.diff(numbers, prepend=self._last), numbers[-1]
            if self.interval is None and len(rising := steps[(steps > 0) & (steps < np.inf)]):
                usual = np.sort(rising)[len(rising) // 2]  # Rounded times make the mean of like steps more exact.
                self.interval = float(f"{rising[np.abs(rising - usual) <= usual / 4].mean():.7g}")
            off = np.flatnonzero(np.abs(steps - (usual := self.interval or np.nan)) > usual / 4)
            if len(off) and not self.uneven:
                self.first_uneven = self._seen + int(off[0])
            self.uneven += len(off)
        self._seen += len(times)

    @property
    def notice(self) -> str | None:
        if not self.uneven:
            return None
        return (
            f"{self.uneven:,} time step(s) differ from the usual {self.interval:g}, the first at sample "
            f"{self.first_uneven:,}. The samples are treated as evenly spaced; add rows of NA for real gaps"
        )
