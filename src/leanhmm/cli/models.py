"""Commands that need only a model."""

from typing import Annotated, Literal

import typer

import leanhmm as lh
from leanhmm.cli.options import (
    NOT_SAVED,
    Interval,
    Json,
    ModelFile,
    ModelOutput,
    Seed,
    TableOutput,
    check_output,
    say,
    whole_numbers,
)

Continuous = Annotated[
    bool | None,
    typer.Option("--continuous/--discrete", help="Whether a chain's values are rates, if its file does not say."),
]


def reduce(
    model: ModelFile,
    states: Annotated[int | None, typer.Option("--states", "-n", min=1, help="The size to reduce to.")] = None,
    tolerance: Annotated[float | None, typer.Option(min=0, help="The most nats a step to lose.")] = None,
    partition: Annotated[str | None, typer.Option(help="Each state's block, such as 0,0,1,2.")] = None,
    keep: Annotated[
        list[str] | None, typer.Option(help="A label or reward to keep; may be repeated. [default: all]")
    ] = None,
    objective: Annotated[Literal["information", "timescales"], typer.Option(help="What to keep.")] = "information",
    curve: Annotated[bool, typer.Option("--curve", help="Only print the error at every size.")] = False,
    continuous: Continuous = None,
    dialect: Annotated[Literal["storm", "prism"], typer.Option(help="Of a .tra output.")] = "storm",
    as_json: Json = False,
    output: ModelOutput = None,
) -> None:
    """Merge the states of a model: exactly, unless a size, a tolerance or a partition is given.

    Each state's block is written beside the output, to NAME.blocks.csv.

    Example: leanhmm reduce chain.tra --keep goal -o small.tra
    """
    import numpy as np

    from leanhmm.cli.describe import describe_curve, describe_reduction
    from leanhmm.io.chains import chain_format, files_of
    from leanhmm.io.chains.companions import beside
    from leanhmm.io.model_file import load_model
    from leanhmm.io.tables import write_table
    from leanhmm.reduction.exact import NOTHING_TO_KEEP

    if output:
        companions = [beside(output, ".lab"), *files_of(output)] if chain_format(output) in (".tra", ".mtx") else []
        for path in output, beside(output, ".blocks.csv"), *companions:
            check_output(path, *files_of(model))
    blocks = whole_numbers("--partition", partition)
    original = load_model(model, continuous)
    if curve:
        found = lh.error_curve(original, keep=keep, objective=objective)
        return say(as_json, {"sizes": found.sizes, "errors": found.errors}, describe_curve(found))
    if states is None and tolerance is None and partition is None:
        if isinstance(original, lh.MarkovChain) and not (keep or original.rewards or original.labels.keys() - {"init"}):
            raise lh.InputError(f"{model}: {NOTHING_TO_KEEP} (here, --states)")
        reduction = lh.lump(original, keep)
    else:
        reduction = lh.reduce(original, states, tolerance=tolerance, partition=blocks, keep=keep, objective=objective)
    if output:
        lh.save(reduction.model, output, dialect=dialect)
        table = {"state": np.arange(original.n_states), "block": reduction.partition}
        write_table(beside(output, ".blocks.csv"), [table])
    facts = {"states": reduction.model.n_states, "error": reduction.error, "partition": reduction.partition}
    say(
        as_json,
        facts,
        describe_reduction(reduction),
        f"Saved to {output}, and each state's block to {beside(output, '.blocks.csv')}." if output else NOT_SAVED,
    )


def show(model: ModelFile, interval: Interval = None, continuous: Continuous = None, as_json: Json = False) -> None:
    """Print a model's parameters.

    Example: leanhmm show model.json
    """
    from leanhmm.io.chains import chain_format
    from leanhmm.io.model_fields import chain_fields, hmm_fields
    from leanhmm.io.model_file import load_model, load_with_notes
    from leanhmm.models.describe import describe

    loaded, notes = (load_model(model, continuous), None) if chain_format(model) else load_with_notes(model)
    loaded, saved = getattr(loaded, "model", loaded), notes.get("interval") if isinstance(notes, dict) else None
    fields = (hmm_fields if isinstance(loaded, lh.HMM) else chain_fields)(loaded) if as_json else {}
    say(as_json, fields, describe(loaded, interval or (saved if isinstance(saved, float) and saved > 0 else None)))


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
    values = {"value": y} if y.ndim == 1 else {f"value{index}": column for index, column in enumerate(y.T)}
    write_table(output, [{**values, "state": states}])
