"""The command line. Commands import the library only when they run, so that help is quick."""

import os
import sys

import typer

from leanhmm.cli import demo, models, series
from leanhmm.errors import InputError

app = typer.Typer(
    help="Hidden Markov models at a fraction of the cost: learn one, shrink it, and decode with it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in demo.demo, series.fit, series.decode, models.reduce, models.show, models.sample:
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="leanhmm")
    except InputError as error:
        sys.exit(f"leanhmm: error: {error}")
    except MemoryError as error:
        sys.exit(f"leanhmm: error: out of memory. {error}")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python's last flush would complain.
