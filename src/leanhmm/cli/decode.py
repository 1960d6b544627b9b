"""The command that estimates states."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import typer

import leanhmm as lh
from leanhmm.cli.options import (
    Column,
    Interval,
    ModelFile,
    SeriesFiles,
    TableOutput,
    about,
    check_output,
    say,
)


def decode(
    model: ModelFile,
    files: SeriesFiles,
    column: Column = None,
    method: Annotated[
        Literal["smooth", "viterbi", "filter"],
        typer.Option(help="smooth makes the fewest errors, viterbi gives the likeliest path, filter uses no future."),
    ] = "smooth",
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add each state's probability.")] = False,
    events: Annotated[bool, typer.Option("--events", help="One row for each stay: state, start, duration.")] = False,
    interval: Interval = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines; with -o, a summary.")] = False,
    output: TableOutput = None,
) -> None:
    """Estimate the state at every sample of a series.

    Example: leanhmm decode model.json current.csv --column 2 -o states.csv
    """
    from leanhmm.cli.reading import load_hmm, read_recording
    from leanhmm.io.tables import write_json_lines, write_table

    check_output(output, model, *files)
    if probabilities and (method == "viterbi" or events):
        raise lh.InputError("--probabilities cannot be used with --events or --method viterbi")
    hmm, recording = load_hmm(model), read_recording(files, column, interval)
    with about(*files):
        laws = (lh.smooth if method == "smooth" else lh.filter)(hmm, recording.sequences) if probabilities else None
        paths = (
            [each.argmax(axis=1) for each in laws]
            if laws
            else lh.decode(hmm, recording.sequences, method, compact=True)
        )
    recording.sequences.clear()  # Memory for the writing.
    tables = _tables(hmm, recording, paths, laws, events)
    write_json_lines(tables) if as_json and not output else write_table(output, tables)
    if as_json and output:
        say(True, {"samples": sum(map(len, paths)), "output": str(output)})


def _tables(
    model: Any, recording: Any, paths: list[Any], laws: list[Any] | None, events: bool
) -> Iterator[dict[str, Any]]:
    import numpy as np
    import pyarrow

    times, first, extras = recording.times and pyarrow.chunked_array(recording.times), 0, _by_source(model)
    for number, path in enumerate(paths):
        states, starts, lengths = lh.events(path) if events else (path, None, None)
        table: dict[str, Any] = {"sequence": np.full(len(states), number)} if len(paths) > 1 else {}
        own_times = times[first : first + len(path)] if recording.times else None
        if starts is None or lengths is None:
            table |= {"state": states} if own_times is None else {"time": own_times, "state": states}
        else:
            step = recording.interval or 1
            table |= {"state": states, "start": starts * step if own_times is None else own_times.take(starts)}
            table |= {"duration": np.round(lengths * step, 12), "first_sample": starts, "samples": lengths}
        table |= {name: values[states] for name, values in extras.items()}
        yield table | ({f"p{state}": law for state, law in enumerate(laws[number].T)} if laws else {})
        first += len(path)


def _by_source(model: Any) -> dict[str, Any]:
    """Return for each joint state the open count of identical sources, or else each source's state."""
    from leanhmm.inference.separation import per_joint_state

    columns, alone = {}, len(model.copies) == 1
    for index, source in enumerate(model.sources if model.is_superposed else []):
        levels = source.emission.levels()
        name, values = (
            ("open", levels != levels[0]) if model.copies[index] > 1 or alone else ("source", range(len(levels)))
        )
        columns[name if alone else f"{name}{index + 1}"] = per_joint_state(model, index, values).astype(int)
    return columns
