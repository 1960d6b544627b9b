"""Arguments that several commands take, and the checks on them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from leanhmm.errors import InputError

NOT_SAVED = "Not saved: add -o MODEL."

SeriesFiles = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="CSV, TSV, Parquet, NumPy, xlsx, ABF or FASTA.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]
Column = Annotated[str | None, typer.Option("--column", "-c", help="The column to read: a name, or a number from 1.")]
ModelOutput = Annotated[Path | None, typer.Option("--output", "-o", help="Save the model here.")]
TableOutput = Annotated[Path | None, typer.Option("--output", "-o", help="A CSV or Parquet file. [default: stdout]")]
Family = Annotated[
    Literal["gaussian", "categorical", "poisson"] | None, typer.Option(help="[default: gaussian; FASTA: categorical]")
]
Sources = Annotated[
    str | None, typer.Option(metavar="K", help="The signal is the sum of K sources of --states each; or auto.")
]
Identical = Annotated[bool, typer.Option("--identical", help="The sources are copies of one.")]
Levels = Annotated[str | None, typer.Option(help="Which of a source's states share a level, such as 0,0,1.")]
Direction = Annotated[Literal["up", "down"], typer.Option(help="The way the signal goes when a source opens.")]
Order = Annotated[int, typer.Option("--ar", min=0, metavar="P", help="Model autoregressive noise of this order.")]
Drift = Annotated[bool, typer.Option("--drift", help="Estimate a slowly wandering baseline too.")]
DriftWindow = Annotated[int | None, typer.Option(help="The samples over which it is estimated. [default: 2000]")]
Interval = Annotated[float | None, typer.Option(min=1e-300, help="The time between samples. [default: from the file]")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]


def whole_numbers(option: str, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(number) for number in text.split(",")]
    except ValueError:
        raise InputError(f"{option} takes numbers such as 0,0,1, got {text!r}") from None


def structure(
    sources: str | None, identical: bool, levels: str | None, direction: str, ar: int, drift: bool, window: int | None
) -> dict[str, Any]:
    """Return the library's arguments for the options that say what a model has besides its states."""
    return {
        "sources": int(sources) if sources and sources.isdecimal() else sources,
        "identical": identical,
        "levels": whole_numbers("--levels", levels),
        "direction": direction,
        "ar": ar,
        "drift": window or drift,
    }


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """Refuse an output that would replace an input or cannot be written, before any long work."""
    if output is None:
        return
    if os.path.isdir(output):  # Unlike Path's, these never raise.
        raise InputError(f"the output {output} is a folder")
    if not os.path.isdir(output.parent):
        raise InputError(f"cannot write {output}: its folder does not exist")
    for path in filter(None, inputs):
        if all(map(os.path.isfile, (path, output))) and output.samefile(path):
            raise InputError(f"the output {output} would overwrite the input {path}")


@contextmanager
def about(*files: Path) -> Iterator[None]:
    """Name the files in errors about their values."""
    try:
        yield
    except InputError as error:
        if any(str(file) in str(error) for file in files):
            raise
        message = str(error).replace(" of sequence 0 ", " ") if len(files) == 1 else error
        raise InputError(f"{', '.join(map(str, files))}: {message}") from None


def say(as_json: bool, facts: dict[str, Any], *lines: str) -> None:
    from leanhmm.io.documents import json_text

    print(json_text(facts) if as_json else "\n".join(lines))
