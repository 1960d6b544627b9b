"""The options of the command for live feeds."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import leanhmm as lh
from leanhmm.cli.options import (
    Column,
    Direction,
    Drift,
    DriftWindow,
    Identical,
    Levels,
    ModelOutput,
    Order,
    Sources,
    check_output,
    structure,
)


def stream(
    file: Annotated[Path, typer.Argument(metavar="[FILE]", help="A series; - is standard input.")] = Path("-"),
    states: Annotated[int | None, typer.Option("--states", "-n", min=1, help="Learn a model of this size.")] = None,
    model: Annotated[Path | None, typer.Option("--model", "-m", help="Start from this saved model.")] = None,
    learn: Annotated[bool, typer.Option(help="Whether --model goes on learning.")] = True,
    lag: Annotated[int, typer.Option(min=0, help="With --no-learn: wait this many samples, and err less.")] = 0,
    column: Column = None,
    family: Annotated[
        Literal["gaussian", "categorical", "poisson"] | None, typer.Option(help="[default: gaussian]")
    ] = None,
    method: Annotated[
        Literal["block", "exact", "iid", "alpha-beta"] | None, typer.Option(help="[default: block]")
    ] = None,
    half_life: Annotated[float | None, typer.Option(help="Follow a changing model: memory in samples.")] = None,
    sources: Sources = None,
    identical: Identical = False,
    levels: Levels = None,
    direction: Direction = "up",
    ar: Order = 0,
    drift: Drift = False,
    drift_window: DriftWindow = None,
    form: Annotated[Literal["csv", "jsonl"], typer.Option("--format", help="Of the estimates.")] = "csv",
    checkpoint: Annotated[Path | None, typer.Option(help="Keep the progress here, and resume from it.")] = None,
    every: Annotated[float, typer.Option(min=0, help="Seconds between checkpoints.")] = 2.0,
    skip_bad: Annotated[bool, typer.Option("--skip-bad", help="Report a malformed line, and go on.")] = False,
    output: ModelOutput = None,
) -> None:
    """Write the state of each sample as it arrives, and keep learning.

    Example: sensor | leanhmm stream --states 3 --checkpoint progress.json > states.csv
    """
    from leanhmm.cli.live import LiveRun
    from leanhmm.io.model_file import load_model

    source = Path("/dev/stdin") if file == Path("-") else file
    check_output(checkpoint, source, model)
    check_output(output, source, model)
    if output and checkpoint and output.resolve() == checkpoint.resolve():
        raise lh.InputError("--output and --checkpoint must be different files")
    if lag and (learn or checkpoint):
        raise lh.InputError("--lag needs --no-learn, and cannot be used with --checkpoint")

    run = LiveRun(checkpoint, every)
    if checkpoint and checkpoint.exists():
        run.resume()
        if isinstance(run.estimator, lh.OnlineLearner) != learn:
            raise lh.InputError(f"{checkpoint} was made {'with' if learn else 'without'} --no-learn")
        if learn:
            given = {"states": states, "family": family, "method": method, "half-life": half_life}
            _refuse_changes(run.estimator, checkpoint, given)
    elif not learn:
        if model is None:
            raise lh.InputError("--no-learn needs --model")
        run.estimator = lh.FixedLagSmoother(load_model(model), lag) if lag else lh.Filter(load_model(model))
    elif states is None and model is None:
        raise lh.InputError("give --states, the number of states to learn, or --model")
    else:
        start = load_model(model) if model else None
        options = structure(sources, identical, levels, direction, ar, drift, drift_window)
        run.estimator = lh.OnlineLearner(
            states, family, start=start, method=method or "block", half_life=half_life, **options
        )

    try:
        run.follow(file, column, form, skip_bad=skip_bad)
    finally:
        run.finish(output)


def _refuse_changes(learner: Any, checkpoint: Path, given: dict[str, Any]) -> None:
    n, family, method, _, schedule, *_, parts, _ = learner.settings
    n = len(parts.levels) if parts.levels else n
    stored = {"states": n, "family": family, "method": method.name, "half-life": schedule.half_life}
    for name, value in stored.items():
        if given.get(name) not in (None, value):
            raise lh.InputError(
                f"{checkpoint} was made with --{name} {value}, not {given[name]}. Use a new --checkpoint file"
            )
