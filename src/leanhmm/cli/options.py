"""Arguments that several commands take, and the checks on them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from leanhmm.errors import InputError

NOT_SAVED = "Not saved: add -o MODEL."

SeriesFile = Annotated[Path, typer.Argument(metavar="FILE", help="A CSV or TSV file, plain or gzipped.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]
Column = Annotated[str | None, typer.Option("--column", "-c", help="The column to read: a name, or a number from 1.")]
ModelOutput = Annotated[Path | None, typer.Option("--output", "-o", help="Save the model here.")]
TableOutput = Annotated[Path | None, typer.Option("--output", "-o", help="The CSV file to write. [default: stdout]")]
Family = Annotated[Literal["gaussian", "categorical", "poisson"], typer.Option(help="The kind of observation.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]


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
def about(file: Path | str) -> Iterator[None]:
    """Name the file in errors about its values."""
    try:
        yield
    except InputError as error:
        raise error if str(file) in str(error) else InputError(f"{file}: {error}") from None
