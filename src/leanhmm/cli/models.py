"""Commands that need only a model."""

from typing import Annotated

import typer

import leanhmm as lh
from leanhmm.cli.options import ModelFile, ModelOutput, Seed, TableOutput, check_output


def reduce(
    model: ModelFile,
    states: Annotated[int | None, typer.Option("--states", "-n", min=1, help="The size to reduce to.")] = None,
    partition: Annotated[str | None, typer.Option(help="Each state's block, such as 0,0,1,2.")] = None,
    output: ModelOutput = None,
) -> None:
    """Merge the states of a model.

    Example: leanhmm reduce model.json --states 2 -o small.json
    """
    from leanhmm.cli.describe import describe_reduction
    from leanhmm.io.model_file import load_model

    check_output(output, model)
    if (states is None) == (partition is None):
        raise lh.InputError("give either --states or --partition")
    try:
        blocks = None if partition is None else [int(block) for block in partition.split(",")]
    except ValueError:
        raise lh.InputError(f"--partition takes block numbers such as 0,0,1,2, got {partition!r}") from None
    original = load_model(model)
    reduction = lh.reduce(original, states, partition=blocks)
    if output:
        lh.save(reduction.model, output)
    print(describe_reduction(original, reduction))
    print(f"Saved to {output}." if output else "Not saved: add -o MODEL.")


def show(model: ModelFile) -> None:
    """Print a model's parameters.

    Example: leanhmm show model.json
    """
    from leanhmm.cli.describe import describe
    from leanhmm.io.model_file import load_model

    print(describe(load_model(model)))


def sample(
    model: ModelFile,
    length: Annotated[int, typer.Option("--length", "-n", min=1, help="The number of samples.")] = 1000,
    seed: Seed = 0,
    output: TableOutput = None,
) -> None:
    """Simulate a model, and write its values and true states.

    Example: leanhmm sample model.json --length 100000 -o simulated.csv
    """
    from leanhmm.io.model_file import load_model
    from leanhmm.io.tables import write_table

    check_output(output, model)
    states, y = lh.sample(load_model(model), length, seed)
    write_table(output, [{"value": y, "state": states}])
