"""Commands that read a recorded series."""

from typing import Annotated, Literal

import typer

import leanhmm as lh
from leanhmm.cli.options import (
    NOT_SAVED,
    Column,
    Family,
    ModelFile,
    ModelOutput,
    Seed,
    SeriesFile,
    TableOutput,
    about,
    check_output,
)


def fit(
    file: SeriesFile,
    states: Annotated[int, typer.Option("--states", "-n", min=1, help="The number of states.")],
    column: Column = None,
    family: Family = "gaussian",
    online: Annotated[bool, typer.Option("--online", help="Learn in one pass, in constant memory.")] = False,
    stationary: Annotated[bool, typer.Option("--stationary", help="Start from the stationary law.")] = False,
    seed: Seed = 0,
    output: ModelOutput = None,
) -> None:
    """Learn a model from a series.

    Example: leanhmm fit current.csv --column 2 --states 3 -o model.json
    """
    from leanhmm.cli.describe import describe
    from leanhmm.io.series import read_pieces, read_series

    check_output(output, file)
    with about(file):
        if online:
            learner = lh.OnlineLearner(states, family, seed=seed)
            for piece in read_pieces(file, column):
                learner.update(piece)
            learner.settle()
            model = lh.HMM(learner.model.transition, learner.model.emission) if stationary else learner.model
            lines = [f"Learned from {learner.n_samples:,} samples in one pass."]
        else:
            y = read_series(file, column)
            result = lh.fit(y, states, family, stationary=stationary, seed=seed)
            model, lines = result.model, [f"Fitted {len(y):,} samples: log-likelihood {result.log_likelihood:,.4f}."]
            lines += [] if result.converged else [f"Not converged: {result.reason}."]
            lines += [f"Note: {notice}." for notice in result.notices]
    if output:
        lh.save(model, output)
    print(*lines, describe(model), f"Saved to {output}." if output else NOT_SAVED, sep="\n")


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
    write_table(output, [table])
