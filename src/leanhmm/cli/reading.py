"""The inputs of the commands that take a series."""

import dataclasses
import sys
from pathlib import Path

from leanhmm.errors import InputError
from leanhmm.io.model_file import load_model
from leanhmm.io.recordings import Recording, read
from leanhmm.models.hmm import HMM


def note(text: str | None) -> None:
    if text:
        print(f"leanhmm: note: {text}.", file=sys.stderr)


def read_recording(files: list[Path], column: str | None, interval: float | None = None) -> Recording:
    recording = read(files, column)
    note(recording.notice)
    return dataclasses.replace(recording, interval=interval or recording.interval)


def load_hmm(path: Path) -> HMM:
    model = load_model(path)
    if not isinstance(model, HMM):
        raise InputError(f"{path} is a Markov chain, which emits nothing: this command needs an HMM")
    if model.shape not in ((), (1,)):
        raise InputError(f"{path} is a model of vectors, but commands read one column: use it from Python")
    return model
