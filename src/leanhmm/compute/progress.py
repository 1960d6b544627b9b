"""One line on standard error that says how a long job is going."""

import os
import sys
import time
from typing import Self

_QUIET_SECONDS = 1.0


class ProgressLine:
    """Shows on a terminal, once the job has taken a while. `LEANHMM_PROGRESS` set to 1 or 0 overrides that."""

    def __init__(self, job: str) -> None:
        setting = os.environ.get("LEANHMM_PROGRESS")
        self._job, self._width = job, 0
        self._shows = setting != "0" if setting else bool(sys.stderr and sys.stderr.isatty())
        self._due = time.monotonic() + (0 if setting else _QUIET_SECONDS)

    def __call__(self, status: str) -> None:
        if self._shows and time.monotonic() >= self._due:
            line = f"{self._job}: {status}"
            print(f"\r{line:{self._width}}", end="", file=sys.stderr, flush=True)
            self._width, self._due = len(line), time.monotonic() + 0.1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)
