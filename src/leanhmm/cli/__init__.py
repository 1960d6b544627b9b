"""The command line. Commands import the library only when they run, so that help is quick."""

import atexit
import functools
import gc
import os
import sys
from collections.abc import Callable

import typer

from leanhmm.cli import decode, demo, fit, models, pictures, stream
from leanhmm.errors import InputError

app = typer.Typer(
    help="Hidden Markov models at a fraction of the cost: learn one, shrink it, and decode with it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _quiet_on_closed_pipe(command: Callable[..., None]) -> Callable[..., None]:
    """A reader that has seen enough, such as `head`, is no failure."""

    @functools.wraps(command)
    def run(**arguments: object) -> None:
        try:
            command(**arguments)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python's last flush would complain.

    return run


for command in (
    demo.demo,
    fit.fit,
    decode.decode,
    pictures.report,
    pictures.plot,
    stream.stream,
    models.reduce,
    models.show,
    models.sample,
):
    app.command()(_quiet_on_closed_pipe(command))


def main() -> None:
    # numba makes millions of objects that live to the end. Scanning them would add a fifth to a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="leanhmm")
    except InputError as error:
        sys.exit(f"leanhmm: error: {' '.join(str(error).splitlines())}")
    except MemoryError as error:
        sys.exit(f"leanhmm: error: out of memory. {error}")
    except OSError as error:
        sys.exit(f"leanhmm: error: {error}")
