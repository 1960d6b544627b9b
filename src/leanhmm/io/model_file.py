"""Save and load models, learners and filters."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from leanhmm.errors import InputError
from leanhmm.inference.streaming import Filter
from leanhmm.io.chains import chain_format, read_chain, write_chain
from leanhmm.io.checkpoint_fields import filter_fields, filter_from, learner_fields, learner_from
from leanhmm.io.documents import Document, FilePath, read_document, write_document
from leanhmm.io.model_fields import chain_fields, chain_from, hmm_fields, hmm_from
from leanhmm.learning.online import OnlineLearner
from leanhmm.models.chain import MarkovChain
from leanhmm.models.hmm import HMM

VERSION = 1


class _Kind(NamedTuple):
    type: type
    fields: Callable[[Any], Document]
    restore: Callable[[Any], Any]


_KINDS = {
    "hmm": _Kind(HMM, hmm_fields, hmm_from),
    "chain": _Kind(MarkovChain, chain_fields, chain_from),
    "learner": _Kind(OnlineLearner, learner_fields, learner_from),
    "filter": _Kind(Filter, filter_fields, filter_from),
}


def save(model: HMM | MarkovChain | OnlineLearner | Filter, path: FilePath, *, dialect: str = "storm") -> None:
    """Write a model, learner or filter. The file appears whole or not at all.

    A `.json` file is readable and an `.npz` file compact; both load bit for bit. A chain can also be written as
    `.tra` (in Storm's `dialect` or "prism"), `.drn` or `.mtx`.
    """
    if isinstance(model, MarkovChain) and chain_format(path):
        write_chain(model, Path(path), dialect)
    else:
        save_with_notes(model, path, None)


def load(path: FilePath, *, continuous: bool | None = None) -> Any:
    """Read what `save` wrote, or a chain from PRISM, Storm or Matrix Market. Loading never runs code from the file.

    `continuous` says whether the values are rates, for a chain file that does not say so itself.
    """
    return read_chain(Path(path), continuous) if chain_format(path) else load_with_notes(path)[0]


def load_model(path: FilePath, continuous: bool | None = None) -> Any:
    """As `load`, but give the model of a learner or filter."""
    loaded = load(path, continuous=continuous)
    return loaded.model if isinstance(loaded, OnlineLearner | Filter) else loaded


def save_with_notes(model: object, path: FilePath, notes: Any) -> None:
    """`notes` is free for the writer's own use."""
    for name, kind in _KINDS.items():
        if isinstance(model, kind.type):
            if chain_format(path):
                raise InputError(f"a {chain_format(path)} file can hold only a Markov chain: save as .json or .npz")
            header = {"format": "leanhmm", "version": VERSION, "kind": name} | ({"notes": notes} if notes else {})
            return write_document(path, header | kind.fields(model))
    hint = ": pass its .model" if hasattr(model, "model") else ""
    raise InputError(f"save takes a model, a learner or a filter, then the path, but got {type(model).__name__}{hint}")


def load_with_notes(path: FilePath) -> tuple[Any, Any]:
    try:
        fields = read_document(path)
        if not isinstance(fields, dict) or fields.pop("format", None) != "leanhmm":
            raise InputError('it is not a leanhmm model file, which has the field "format": "leanhmm"')
        version, kind, notes = (fields.pop(name, None) for name in ("version", "kind", "notes"))
        if type(version) not in (int, float) or version < 1:
            raise InputError(f"its format version is {version!r}, but must be a number from 1")
        if version > VERSION:
            raise InputError(f"it has format version {version}, newer than this leanhmm's {VERSION}: upgrade leanhmm")
        if not isinstance(kind, str) or kind not in _KINDS:
            raise InputError(f"it holds a {kind!r}, which this leanhmm does not know: upgrade leanhmm")
        return _KINDS[kind].restore(fields), notes
    except (InputError, msgspec.ValidationError) as error:
        raise InputError(f"cannot load {path}: {error}") from None
