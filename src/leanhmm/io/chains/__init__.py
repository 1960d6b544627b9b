"""The files in which other programs keep Markov chains. docs/chain-files.md has the rules."""

from pathlib import Path

from leanhmm.errors import InputError
from leanhmm.io.chains import companions, drn, mtx, tra
from leanhmm.io.documents import FilePath
from leanhmm.io.text import split_compression
from leanhmm.models.chain import MarkovChain


def chain_format(path: FilePath) -> str | None:
    """Return the suffix by which a path names one of these formats, or None."""
    suffix = split_compression(Path(path))[0].suffix.lower()
    return suffix if suffix in (".tra", ".drn", ".mtx") else None


def read_chain(path: Path, continuous: bool | None) -> MarkovChain:
    if chain_format(path) == ".drn":
        matrix, is_continuous, labels, rewards = drn.read(path)
    else:
        matrix, is_continuous = (tra.read if chain_format(path) == ".tra" else mtx.read)(path, continuous)
        labels, rewards = companions.read(path, matrix.shape[0])
    if continuous not in (None, is_continuous):
        raise InputError(f"{path} says that its time is {'continuous' if is_continuous else 'discrete'}")
    return MarkovChain.adopting(matrix, is_continuous, labels, rewards)


def write_chain(chain: MarkovChain, path: Path, dialect: str) -> None:
    if dialect not in ("storm", "prism"):
        raise InputError(f"dialect must be 'storm' or 'prism', got {dialect!r}")
    if chain_format(path) == ".drn":
        return drn.write(chain, path)
    is_tra = chain_format(path) == ".tra"
    with companions.writing(chain, path, dialect, always_labels=is_tra):
        tra.write(chain, path, dialect) if is_tra else mtx.write(chain, path)


def files_of(path: Path) -> list[Path]:
    """Return a path, and the files beside it that belong to the same chain."""
    if chain_format(path) in (None, ".drn"):
        return [path]
    return [path, *filter(None, [companions.label_file(path)]), *companions.reward_files(path)]
