"""Save and load models."""

from typing import Any

import msgspec

from leanhmm.errors import InputError
from leanhmm.io.documents import FilePath, read_document, write_document
from leanhmm.io.model_fields import hmm_fields, hmm_from
from leanhmm.models.hmm import HMM, require_model

VERSION = 1


def save(model: HMM, path: FilePath) -> None:
    """Write a model as JSON. The file appears whole or not at all, and loads back bit for bit."""
    fields = hmm_fields(require_model("model", model))
    write_document(path, {"format": "leanhmm", "version": VERSION, "kind": "hmm", **fields})


def load(path: FilePath) -> Any:
    """Read what `save` wrote. Loading never runs code from the file."""
    try:
        fields = read_document(path)
        if not isinstance(fields, dict) or fields.pop("format", None) != "leanhmm":
            raise InputError("it is not a leanhmm model file")
        version, kind = fields.pop("version", None), fields.pop("kind", None)
        if type(version) is not int or version < 1:
            raise InputError(f"its format version is {version!r}, but must be a whole number from 1")
        if version > VERSION:
            raise InputError(f"it has format version {version}, newer than this leanhmm's {VERSION}: upgrade leanhmm")
        if kind != "hmm":
            raise InputError(f"it holds a {kind!r}, which this leanhmm does not know: upgrade leanhmm")
        return hmm_from(fields)
    except (InputError, msgspec.ValidationError) as error:
        raise InputError(f"cannot load {path}: {error}") from None
