"""Commands that draw."""

import functools
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import leanhmm as lh
from leanhmm.cli.options import Column, Interval, Json, ModelFile, SeriesFiles, about, check_output, say


def report(
    model: ModelFile,
    files: SeriesFiles,
    column: Column = None,
    interval: Interval = None,
    as_json: Json = False,
    output: Annotated[Path, typer.Option("--output", "-o", help="The HTML file to write.")] = Path("report.html"),
) -> None:
    """Write one self-contained page with pictures, parameters and checks of the fit.

    Example: leanhmm report model.json current.abf -o report.html
    """
    from leanhmm.cli.page import write_report
    from leanhmm.cli.reading import load_hmm, read_recording

    check_output(output, model, *files)
    hmm, recording = load_hmm(model), read_recording(files, column, interval)
    with about(*files):
        facts = write_report(output, ", ".join(file.name for file in files), hmm, recording)
    say(as_json, facts, *facts["checks"], f"Saved to {output}.")


def plot(
    kind: Literal["trace", "histogram", "dwell", "transitions", "error", "learning"],
    model: ModelFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .png, .pdf or .svg file.")],
    files: Annotated[list[Path] | None, typer.Argument(metavar="[FILE]...", help="The series, if needed.")] = None,
    column: Column = None,
    interval: Interval = None,
    blocks: Annotated[int | None, typer.Option(min=1, help="transitions: group the states into so many.")] = None,
    half_life: Annotated[float | None, typer.Option(help="learning: the learner's memory, in samples.")] = None,
) -> None:
    """Draw one picture. transitions and error (against size) need no series; learning runs on from the model.

    Example: leanhmm plot trace model.json current.csv -o trace.pdf
    """
    from leanhmm import plot
    from leanhmm.cli.page import picture, steady
    from leanhmm.cli.reading import load_hmm, read_recording
    from leanhmm.io.atomic import atomic_write
    from leanhmm.io.model_file import load_model

    check_output(output, model, *(files or []))
    if output.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise lh.InputError(f"the output {output} must end in .png, .pdf or .svg")
    draw: Any
    if kind == "error":
        draw = functools.partial(plot.error_curve, lh.error_curve(load_model(model)))
    elif kind == "transitions":
        loaded = load_model(model)
        draw = functools.partial(plot.transitions, loaded, lh.reduce(loaded, blocks).partition if blocks else None)
    elif not files:
        raise lh.InputError(f"the {kind} picture needs a series: give its FILE after the model")
    else:
        hmm, recording = load_hmm(model), read_recording(files, column, interval)
        with about(*files):
            hmm, y = steady(hmm, recording.sequences)
            if kind == "learning":
                draw = functools.partial(
                    plot.parameters, *_snapshots(lh.OnlineLearner(start=hmm, half_life=half_life), y)
                )
            elif kind == "dwell":
                draw = functools.partial(plot.dwell_times, hmm, lh.decode(hmm, y), interval=recording.interval)
            else:
                timing: dict[str, Any] = {"interval": recording.interval} if kind == "trace" else {}
                draw = functools.partial(getattr(plot, kind), hmm, y, lh.decode(hmm, y), name=recording.name, **timing)
    data = picture(draw, 11 if kind == "trace" else 6, output.suffix.lower()[1:])
    with atomic_write(output) as file:
        file.write(data)


def _snapshots(learner: Any, sequences: list[Any]) -> tuple[list[int], list[Any]]:
    size, samples, models = max(sum(map(len, sequences)) // 200, 1), [0], [learner.model]
    for values in sequences:
        learner.new_sequence()
        for first in range(0, len(values), size):
            learner.update(values[first : first + size])
            samples.append(learner.n_samples)
            models.append(learner.model)
    return samples, models
