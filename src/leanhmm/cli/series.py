"""Commands that read a recorded series."""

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
    Levels,
    ModelFile,
    ModelOutput,
    Order,
    Seed,
    SeriesFile,
    Sources,
    TableOutput,
    about,
    check_output,
    structure,
)


def fit(
    file: SeriesFile,
    states: Annotated[int, typer.Option("--states", "-n", min=1, help="The number of states.")],
    column: Column = None,
    family: Family = "gaussian",
    online: Annotated[bool, typer.Option("--online", help="Learn in one pass, in constant memory.")] = False,
    stationary: Annotated[bool, typer.Option("--stationary", help="Start from the stationary law.")] = False,
    sources: Sources = None,
    identical: Identical = False,
    levels: Levels = None,
    direction: Direction = "up",
    ar: Order = 0,
    drift: Drift = False,
    drift_window: DriftWindow = None,
    interval: Interval = None,
    seed: Seed = 0,
    output: ModelOutput = None,
) -> None:
    """Learn a model from a series.

    Example: leanhmm fit current.csv --column 2 --states 3 -o model.json
    """
    from leanhmm.io.series import read_pieces, read_series
    from leanhmm.models.describe import describe

    check_output(output, file)
    options = structure(sources, identical, levels, direction, ar, drift, drift_window)
    if online and stationary:
        raise lh.InputError("--stationary cannot be used with --online")
    with about(file):
        if online:
            learner = lh.OnlineLearner(states, family, seed=seed, **options)
            for piece in read_pieces(file, column):
                learner.update(piece)
            learner.settle()
            model = learner.model
            lines = [f"Learned from {learner.n_samples:,} samples in one pass."]
        else:
            y = read_series(file, column)
            result = lh.fit(y, states, family, stationary=stationary, seed=seed, **options)
            model, lines = result.model, [f"Fitted {len(y):,} samples: log-likelihood {result.log_likelihood:,.4f}."]
            lines += [] if result.converged else [f"Not converged: {result.reason}."]
            lines += [f"Note: {notice}." for notice in result.notices]
    if output:
        lh.save(model, output)
    print(*lines, describe(model, interval), f"Saved to {output}." if output else NOT_SAVED, sep="\n")


def decode(
    model: ModelFile,
    file: SeriesFile,
    column: Column = None,
    method: Annotated[
        Literal["smooth", "viterbi", "filter"],
        typer.Option(help="smooth makes the fewest errors, viterbi gives the likeliest path, filter uses no future."),
    ] = "smooth",
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add each state's probability.")] = False,
    output: TableOutput = None,
) -> None:
    """Estimate the state at every sample of a series.

    Example: leanhmm decode model.json current.csv --column 2 -o states.csv
    """
    from leanhmm.io.model_file import load_model
    from leanhmm.io.series import read_series
    from leanhmm.io.tables import write_table

    check_output(output, model, file)
    if probabilities and method == "viterbi":
        raise lh.InputError("--probabilities needs --method smooth or filter: a Viterbi path has none")
    hmm, y = load_model(model), read_series(file, column)
    with about(file):
        if probabilities:
            laws = (lh.smooth if method == "smooth" else lh.filter)(hmm, y)
            table = {"state": laws.argmax(axis=1), **{f"p{state}": law for state, law in enumerate(laws.T)}}
        else:
            table = {"state": lh.decode(hmm, y, method)}
    write_table(output, [table | _by_source(hmm, table["state"])])


def _by_source(model: Any, states: Any) -> dict[str, Any]:
    """Return the open count of identical sources, or else each source's state."""
    from leanhmm.inference.separation import per_joint_state

    columns = {}
    for index, (source, copies) in enumerate(
        zip(model.sources, model.copies, strict=True) if model.is_superposed else []
    ):
        levels, alone = source.emission.levels(), len(model.copies) == 1
        name, values = ("open", levels != levels[0]) if copies > 1 or alone else ("source", range(len(levels)))
        columns[name if alone else f"{name}{index + 1}"] = per_joint_state(model, index, values).astype(int)[states]
    return columns
