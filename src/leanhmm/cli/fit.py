"""The command that learns a model."""

from pathlib import Path
from typing import Annotated, Any

import typer

import leanhmm as lh
from leanhmm.cli.choosing import choose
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
    ModelOutput,
    Order,
    Seed,
    SeriesFiles,
    Sources,
    about,
    check_output,
    say,
    structure,
)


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
            states = states or choose(y, options, lines)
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
                size = states or choose([piece.values], options, lines)
                learner = lh.OnlineLearner(size, symbols=symbols, **options)
            elif piece.begins:
                learner.new_sequence()
            learner.update(piece.values)
            progress(f"{learner.n_samples:,} samples")
    assert learner
    note(clock.notice)
    learner.settle()
    return learner.model, learner.n_samples, clock.interval
