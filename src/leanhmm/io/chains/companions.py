"""The files of labels (`.lab`) and state rewards (`.srew`) that lie beside a chain's transitions."""

import itertools
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from leanhmm.compute.arrays import Array, Floats
from leanhmm.errors import InputError
from leanhmm.io.atomic import compressed_write
from leanhmm.io.chains.entries import error_at, index, number, numbered_lines
from leanhmm.io.text import COMPRESSIONS, split_compression
from leanhmm.models.chain import MarkovChain

_PRISM_NAME = re.compile(r'(\d+)="(.*?)"')
_MOST_FLAGS = 1 << 32  # States times labels.


def beside(path: Path, ending: str) -> Path:
    """Return the path with another ending in place of its format's suffix, and the same compression."""
    plain, compression = split_compression(path)
    return plain.with_name(plain.stem + ending + compression)


def _existing(path: Path, ending: str) -> Path | None:
    plain = split_compression(beside(path, ending))[0]
    options = [beside(path, ending), *(plain.with_name(plain.name + suffix) for suffix in ("", *COMPRESSIONS))]
    return next(filter(Path.is_file, options), None)


def label_file(path: Path) -> Path | None:
    return _existing(path, ".lab")


def reward_files(path: Path) -> list[Path]:
    """PRISM numbers them from 1 if there are several."""
    numbered = itertools.takewhile(bool, (_existing(path, f"{count}.srew") for count in itertools.count(1)))
    found = [single] if (single := _existing(path, ".srew")) else list(filter(None, numbered))
    # model1.srew may instead belong to a model1.tra.
    return [] if not single and _existing(path, "1.tra") else found


def read(path: Path, n: int) -> tuple[dict[str, Array], dict[str, Floats]]:
    labels = _read_labels(file, n) if (file := label_file(path)) else {}
    return labels, dict(_read_rewards(file, n, f"reward{count or ''}") for count, file in enumerate(reward_files(path)))


def masks_of(members: dict[str, list[int]], n: int, path: Path) -> dict[str, Array]:
    if n * len(members) > _MOST_FLAGS:
        raise InputError(f"{path}: {len(members):,} labels on {n:,} states are over the limit of {_MOST_FLAGS:,} flags")
    masks = {name: np.zeros(n, bool) for name in members}
    for name, states in members.items():
        masks[name][states] = True
    return masks


class _LabelReader:
    def __init__(self, n: int) -> None:
        self.n, self.declaring = n, False
        self.names: dict[str, str] = {}  # By the word that stands for each on a state's line.
        self.members: dict[str, list[int]] = {}
        self._lists: dict[str, list[list[int]]] = {}  # Most lines end alike, so each ending is parsed once.

    def read(self, text: str) -> None:
        if text.startswith("#"):
            self.declaring = {"#DECLARATION": True, "#END": False}.get(text.upper(), self.declaring)
        elif self.declaring or (not self.names and "=" in text):
            self.names |= {word: word for word in text.split()} if self.declaring else dict(_PRISM_NAME.findall(text))
            self.members = {name: self.members.get(name, []) for name in self.names.values()}
        elif not self.names:
            raise ValueError("""expected '#DECLARATION' or '0="init" ...' before the states""")
        else:
            first, _, ending = text.partition(" ")
            if not first.removesuffix(":").isdecimal():
                first, ending = [*re.split(r"[\s:]+", text, maxsplit=1), ""][:2]
            state = index(first.removesuffix(":"), self.n)
            if ending not in self._lists:
                for word in (words := ending.removeprefix(":").split()):
                    if word not in self.names:
                        raise ValueError(f"the label {word[:40]!r} is not declared")
                self._lists[ending] = [self.members[self.names[word]] for word in words]
            for states in self._lists[ending]:
                states.append(state)


def _read_labels(path: Path, n: int) -> dict[str, Array]:
    reader, line = _LabelReader(n), 1
    for line, text in numbered_lines(path):
        try:
            reader.read(text)
        except ValueError as error:
            raise error_at(path, line, str(error)) from None
    if reader.declaring or not reader.names:
        raise error_at(path, line, "the declaration of the labels is missing or unfinished. Is the file cut short?")
    return masks_of(reader.members, n, path)


def _read_rewards(path: Path, n: int, name: str) -> tuple[str, Floats]:
    rewards, left, line = np.zeros(n), None, 1
    for line, text in numbered_lines(path):
        try:
            if text.startswith("#"):
                name = match[1] if (match := re.search(r'Reward structure:? "(.+)"', text)) else name
            elif len(words := text.split()) != 2:
                raise ValueError(f"expected two numbers, got {text[:40]!r}")
            elif left is None:
                if words[0] != str(n) or not words[1].isdecimal():
                    raise ValueError(f"expected the chain's {n} states and a number of entries, got {text[:40]!r}")
                left = int(words[1])
            else:
                rewards[index(words[0], n)], left = number(words[1]), left - 1
        except ValueError as error:
            raise error_at(path, line, str(error)) from None
    if left != 0:
        raise error_at(path, line, "the entries are not as many as the header says. Is the file cut short?")
    return name, rewards


def checked_names(names: list[str], *, spaces: bool) -> list[str]:
    for name in names:
        if not re.fullmatch(r'[^"\s#]([^"\r\n]*[^"\s])?' if spaces else r'[^"\s#]\S*', name):
            raise InputError(f"this format cannot hold the name {name!r}: rename it, or save as .json or .npz")
    return names


def words_by_state(words: list[str], masks: list[Array], n: int) -> list[str]:
    """Return for each state its words, each after a space."""
    text = np.full(n, "", object)
    for word, mask in zip(words, masks, strict=True):
        text[mask] += f" {word}"
    return text.tolist()


def written_labels(chain: MarkovChain) -> dict[str, Array]:
    """Model checkers need the label "init", and cannot be given an initial law."""
    if "init" in chain.labels:
        return dict(chain.labels)
    return {"init": np.ones(chain.n_states, bool) if chain.initial is None else chain.initial > 0, **chain.labels}


def _label_text(labels: dict[str, Array], n: int, dialect: str) -> str:
    names = checked_names(list(labels), spaces=dialect == "prism")
    if dialect == "storm":
        header, words, colon = f"#DECLARATION\n{' '.join(names)}\n#END\n", names, ""
    else:
        words, colon = list(map(str, range(len(names)))), ":"
        header = " ".join(f'{word}="{name}"' for word, name in zip(words, names, strict=True)) + "\n"
    lines = enumerate(words_by_state(words, list(labels.values()), n))
    return header + "".join(f"{state}{colon}{line}\n" for state, line in lines if line)


@contextmanager
def writing(chain: MarkovChain, path: Path, dialect: str, *, always_labels: bool) -> Iterator[None]:
    """Write the companions, which appear only once the block that writes the transitions has succeeded."""
    texts, n = {}, chain.n_states
    if always_labels or chain.labels:
        texts[beside(path, ".lab")] = _label_text(
            written_labels(chain) if always_labels else dict(chain.labels), n, dialect
        )
    for count, name in enumerate(checked_names(list(chain.rewards), spaces=True), 1):
        lines = [f"{state} {value!r}\n" for state, value in enumerate(chain.rewards[name].tolist()) if value]
        header = f'# Reward structure "{name}"\n# State rewards\n{n} {len(lines)}\n'
        texts[beside(path, f"{count if len(chain.rewards) > 1 else ''}.srew")] = header + "".join(lines)
    for stale in [*reward_files(path), *([] if beside(path, ".lab") in texts else [label_file(path)])]:
        if stale and stale not in texts:
            raise InputError(f"{stale} would be read as part of {path}, but is not: delete it, or choose another name")
    with ExitStack() as files:
        for file, text in texts.items():
            files.enter_context(compressed_write(file)).write(text.encode())
        yield
