"""Follow a feed: estimate, write, and keep a checkpoint that survives any interruption."""

import copy
import itertools
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

import leanhmm as lh
from leanhmm.compute.arrays import Floats
from leanhmm.io.feed import Bookmark, past
from leanhmm.io.model_file import load_with_notes, save_with_notes
from leanhmm.io.recordings import file_pieces, is_text
from leanhmm.io.series import read_pieces
from leanhmm.io.tables import Piece, write_json_lines, write_table
from leanhmm.io.text import STANDARD_INPUT

_SIGNALS = signal.SIGINT, signal.SIGTERM
_SAMPLES_AT_ONCE = 1 << 15


def _one_sequence(file: Path, column: str | None) -> Iterator[Floats]:
    for index, piece in enumerate(file_pieces(file, column)):
        if (index and piece.begins) or piece.values.dtype.kind == "U":
            raise lh.InputError(
                f"{file} is not one sequence of numbers, as a stream is: use `fit --online` and `decode`"
            )
        yield piece.values


class LiveRun:
    def __init__(self, checkpoint: Path | None, every: float) -> None:
        self.estimator: Any = None
        self._checkpoint, self._every, self._bookmark = checkpoint, every, Bookmark()
        self._handlers = [signal.getsignal(number) for number in _SIGNALS]
        self._updating, self._writing, self._status = False, False, 0
        self._reminder: threading.Timer | None = None

    def resume(self) -> None:
        assert self._checkpoint
        self.estimator, notes = load_with_notes(self._checkpoint)
        if not isinstance(self.estimator, lh.OnlineLearner | lh.Filter):
            raise lh.InputError(f"{self._checkpoint} is a model, not a checkpoint: pass it as --model")
        try:
            self._bookmark = msgspec.convert(notes or {}, Bookmark)
        except msgspec.ValidationError as error:
            raise lh.InputError(f"cannot load {self._checkpoint}: its notes are damaged: {error}") from None

    def follow(self, file: Path, column: str | None, form: str, *, skip_bad: bool) -> None:
        def report(error: lh.InputError) -> None:
            print(f"leanhmm: skipped: {error}", file=sys.stderr)

        source = STANDARD_INPUT if file == Path("-") else file
        if is_text(file):
            pieces = read_pieces(source, column, live=True, on_bad_row=report if skip_bad else None)
        else:
            pieces = _one_sequence(file, column)
        if os.path.isfile(0 if source is STANDARD_INPUT else source):  # A pipe brings only new samples.
            mismatch = (
                f"{source} does not begin with the {self._bookmark.samples:,} samples that {self._checkpoint} has "
                "seen. To go on learning from other data, pass that file as --model, with a new --checkpoint"
            )
            pieces = past(self._bookmark, pieces, mismatch)
        for number in _SIGNALS:
            signal.signal(number, self._stop)
        rows = self._rows(self._estimates(pieces))
        write_table(None, rows) if form == "csv" else write_json_lines(rows)

    def _stop(self, number: int, _: object) -> None:
        repeated, self._status = bool(self._status), 128 + number
        if not self._updating and (repeated or not self._writing):
            raise SystemExit(self._status)
        # Estimates that the checkpoint will cover should be written, but a stalled reader must not hold us.
        self._reminder = threading.Timer(0.5, os.kill, (os.getpid(), number))
        self._reminder.daemon = True
        self._reminder.start()

    def _estimates(self, pieces: Iterable[Floats]) -> Iterator[Floats]:
        saved = time.monotonic()
        for piece in pieces:
            for start in range(0, len(piece), _SAMPLES_AT_ONCE):
                self._writing = True
                yield from self._updates(piece[start : start + _SAMPLES_AT_ONCE])
                self._writing = False
                if self._status:
                    raise SystemExit(self._status)
                # Only now that they are written: a crash may repeat estimates, but cannot lose any.
                if self._checkpoint and time.monotonic() - saved >= self._every:
                    save_with_notes(self.estimator, self._checkpoint, self._bookmark)
                    saved = time.monotonic()
        if isinstance(self.estimator, lh.FixedLagSmoother):
            yield self.estimator.flush()

    def _updates(self, values: Floats) -> Iterator[Floats]:
        """Take the values, or as many as come before one that the model refuses."""
        self._updating = True  # A signal now waits, so that the estimator and the bookmark move together.
        try:
            estimates = self.estimator.update(values)
            self._bookmark = self._bookmark.after(values)
        except lh.InputError:
            if len(values) == 1:
                raise
            estimates = None
        finally:
            self._updating = False
        if estimates is None:
            yield from itertools.chain.from_iterable(map(self._updates, np.array_split(values, 2)))
        else:
            yield estimates

    def _rows(self, estimates: Iterable[Floats]) -> Iterator[Piece]:
        first = self.estimator.n_samples
        for laws in estimates:
            numbers, first = np.arange(first, first + len(laws)), first + len(laws)
            yield {"sample": numbers, "state": laws.argmax(axis=1), **{f"p{i}": law for i, law in enumerate(laws.T)}}

    def finish(self, output: Path | None) -> None:
        """Save what has been learned, however the run ended."""
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        if self._reminder:
            self._reminder.cancel()
        if self._status and self._writing:  # The reader has stalled, and Python's last flush would wait for it.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if self._checkpoint and self.estimator.n_samples:
            save_with_notes(self.estimator, self._checkpoint, self._bookmark)
        for number, handler in zip(_SIGNALS, self._handlers, strict=True):
            signal.signal(number, handler)
        if output and self.estimator.n_samples:
            final = copy.copy(self.estimator)  # The checkpoint's warm-up stays open for more data.
            if isinstance(final, lh.OnlineLearner):
                final.settle()
            lh.save(final.model, output)
