"""Commands that read a recorded series."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import leanhmm as lh
from leanhmm.cli.options import (
    NOT_SAVED,
    Column,
    Direction,
    Drift,
    DriftWindow,
    Family,
    Identical,
    Interval,
    Json,
    Levels,
    ModelFile,
    ModelOutput,
    Order,
    Seed,
    SeriesFiles,
    Sources,
    TableOutput,
    about,
    check_output,
    say,
    structure,
)

_MOST_CHOSEN, _LEAST_GAIN, _CHOOSING_SAMPLES = 6, 0.005, 50_000


def fit(
    files: SeriesFiles,
    states: Annotated[
        int | None, typer.Option("--states", "-n", min=1, help="[default: from the histogram, or by BIC]")
    ] = None,
    column: Column = None,
    family: Family = None,
    online: Annotated[bool, typer.Option("--online", help="Learn in one pass, in constant memory.")] = False,
    stationary: Annotated[bool, typer.Option("--stationary", help="Start from the stationary law.")] = False,
    shared_std: Annotated[bool, typer.Option("--shared-std", help="Give all states the same noise.")] = False,
    sources: Sources = None,
    identical: Identical = False,
    levels: Levels = None,
    direction: Direction = "up",
    ar: Order = 0,
    drift: Drift = False,
    drift_window: DriftWindow = None,
    interval: Interval = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Have Dask workers read and fit.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
    output: ModelOutput = None,
) -> None:
    """Learn a model from a series. Several files are several sequences.

    Example: leanhmm fit current.csv --column 2 --states 3 -o model.json
    """
    from leanhmm.cli.reading import read_recording
    from leanhmm.io.model_fields import hmm_fields
    from leanhmm.io.model_file import save_with_notes
    from leanhmm.models.describe import describe

    check_output(output, *files)
    options = structure(sources, identical, levels, direction, ar, drift, drift_window)
    options |= {"family": family, "seed": seed, "covariance": "tied" if shared_std else None}
    states = states or (len(options["levels"] or "01") if sources else None)
    if online and stationary:
        raise lh.InputError("--stationary cannot be used with --online")
    if scheduler and (online or not states):
        raise lh.InputError("--scheduler needs --states, and cannot be used with --online")
    lines: list[str] = []
    with about(*files):
        if online:
            model, count, step = _learn(files, column, states, options, lines)
            facts, interval = {"samples": count}, interval or step
            lines.append(f"Learned from {count:,} samples in one pass.")
        elif scheduler:
            result = _fit_remotely(scheduler, files, column, n_states=states, stationary=stationary, **options)
            model, facts = result.model, {"samples": result.n_samples}
        else:
            recording, options = read_recording(files, column, interval), options | {"stationary": stationary}
            y, interval = recording.sequences, recording.interval
            states = states or _choose(y, options, lines)
            result = lh.fit(y, states, **options)
            model, facts = result.model, {"samples": result.n_samples}
            if family is None and all(
                each.dtype.kind == "f" and not (each[:9999] % 1 > 0).any() and not (each < 0).any() for each in y
            ):
                lines.append(
                    "Note: the values are whole numbers. For counts use --family poisson; for codes, categorical."
                )
    if not online:
        facts |= {name: getattr(result, name) for name in ("log_likelihood", "converged", "bic", "notices")}
        lines += repr(result).splitlines()[: 1 + len(result.notices)]
    if output:
        save_with_notes(model, output, interval and {"interval": interval})
    ending = f"Saved to {output}." if output else NOT_SAVED
    say(as_json, {**facts, "interval": interval, "model": hmm_fields(model)}, *lines, describe(model, interval), ending)


def _sequences_in(path: str, column: str | None) -> list[Any]:
    return lh.read(path, column).sequences


def _fit_remotely(address: str, files: list[Path], column: str | None, **options: Any) -> Any:
    try:
        import dask.bag
        from distributed import Client
    except ImportError:
        raise lh.InputError('--scheduler needs Dask: pip install "dask[distributed]"') from None
    with Client(address, timeout=10):
        paths = dask.bag.from_sequence([str(file.absolute()) for file in files], partition_size=1)
        return lh.fit(paths.map(_sequences_in, column=column).flatten(), **options)


def _choose(y: list[Any], options: dict[str, Any], lines: list[str]) -> int:
    """Count the levels, or else use BIC.

    On long real data BIC alone keeps adding states for slight flaws in the noise model, so each must earn more.
    """
    from leanhmm.learning.selection import separate_peaks

    plain = options["family"] in (None, "gaussian") and not options["drift"] and y[0].dtype.kind == "f"
    if plain and (peaks := separate_peaks(y)) > 1:
        options["covariance"] = "tied"
        lines.append(f"Chose {peaks} states with one noise level, because the histogram has {peaks} separate peaks.")
        return peaks
    share = min(_CHOOSING_SAMPLES / sum(map(len, y)), 1)
    y = [each[(cut := int(len(each) * (1 - share) / 2)) : len(each) - cut] for each in y]
    count = sum(map(len, y))
    selection = lh.select(y, most=_MOST_CHOSEN, least_gain=_LEAST_GAIN, **options, tol=1e-6)
    size = selection.best.model.n_states
    lines += [
        f"Chose {size} state(s) by BIC on {count:,} samples, with each needing to gain {_LEAST_GAIN} nats a sample:",
        repr(selection),
    ]
    if size == _MOST_CHOSEN:
        lines.append(
            "Note: no more are tried. Correlated noise or drift looks like more states: try --ar 1 or --drift."
        )
    return size


def _learn(
    files: list[Path], column: str | None, states: int | None, options: dict[str, Any], lines: list[str]
) -> tuple[Any, int, float | None]:
    from leanhmm.cli.reading import note
    from leanhmm.compute.progress import ProgressLine
    from leanhmm.io.clock import Clock
    from leanhmm.io.recordings import pieces

    clock, learner = Clock(), None
    with ProgressLine("Learning") as progress:
        for piece in pieces(files, column, clock):
            if learner is None:
                symbols = sorted(set(piece.values.tolist()) - {""}) if piece.values.dtype.kind == "U" else None
                size = states or _choose([piece.values], options, lines)
                learner = lh.OnlineLearner(size, symbols=symbols, **options)
            elif piece.begins:
                learner.new_sequence()
            learner.update(piece.values)
            progress(f"{learner.n_samples:,} samples")
    assert learner
    note(clock.notice)
    learner.settle()
    return learner.model, learner.n_samples, clock.interval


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
        paths = [each.argmax(axis=1) for each in laws] if laws else lh.decode(hmm, recording.sequences, method)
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
