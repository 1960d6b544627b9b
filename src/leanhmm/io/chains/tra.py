"""The `.tra` files of PRISM and of Storm. Their first word tells them apart."""

import itertools
import re
from pathlib import Path

import numpy as np
import scipy.sparse

from leanhmm.errors import InputError
from leanhmm.io.atomic import compressed_write
from leanhmm.io.chains.entries import Entries, error_at, index, number, without_deadlocks
from leanhmm.io.text import FIRST_BLOCK_BYTES, read_blocks
from leanhmm.models.chain import MOST_STATES, MOST_TRANSITIONS, MarkovChain

_NOT_A_CHAIN = "this is {}, not a Markov chain. Resolve its choices with a scheduler, and export that"
_HEADER = re.compile(r"^[ \t]*[^#\s].*\n", re.MULTILINE)


def read(path: Path, continuous: bool | None) -> tuple[scipy.sparse.csr_array, bool]:
    blocks = read_blocks(path)
    opening = next(blocks, "")
    if not (header := _HEADER.search(opening)):
        raise InputError(f"{path} is empty, or has only comments")
    line = header_line = opening.count("\n", 0, header.end())
    try:
        n, count, declared = _header(header[0].lower().split(), opening[: header.start()].upper())
    except ValueError as error:
        raise error_at(path, line, str(error)) from None

    entries = Entries(path)
    for block in itertools.chain([opening[header.end() :]], blocks):
        lines = _add_plain_lines(entries, block, line) if len(block) > FIRST_BLOCK_BYTES else 0
        line += lines or _add_any_lines(entries, block, line, path)
    if count not in (None, len(entries)):
        problem = f"the header promises {count:,} transitions, but there are {len(entries):,}. Is the file cut short?"
        raise error_at(path, header_line, problem)
    return entries.matrix(n, continuous if declared is None else declared, header_line)


def _header(words: list[str], comments: str) -> tuple[int | None, int | None, bool | None]:
    """Return the numbers of states and transitions, and whether time is continuous, as far as they are given."""
    if words in (["dtmc"], ["ctmc"]):
        return None, None, words == ["ctmc"]
    if words[0] in ("mdp", "ma", "pomdp", "smg"):
        raise ValueError(_NOT_A_CHAIN.format(f"an {words[0].upper()}"))
    if not all(map(str.isdecimal, words)) or not 2 <= len(words) <= 4:
        found = " ".join(words)[:40]
        raise ValueError(f"expected 'dtmc', 'ctmc', or the numbers of states and transitions, got {found!r}")
    if len(words) > 2:
        raise ValueError(f"with {len(words)} counts in the header, {_NOT_A_CHAIN.format('an MDP or a POMDP')}")
    if re.search(r"\(I(DTMC|MDP)\)", comments):
        raise ValueError("interval models are not chains of numbers")
    n, count = map(int, words)
    if not 0 < n <= MOST_STATES or count > MOST_TRANSITIONS:
        raise ValueError(f"a chain may have 1 to {MOST_STATES:,} states and transitions, not {n:,} and {count:,}")
    return n, count, True if "(CTMC)" in comments else False if "(DTMC)" in comments else None


def _add_plain_lines(entries: Entries, block: str, lines_before: int) -> int:
    """Parse a block in bulk if every line is just `origin target value`. Return the number of lines, or 0."""
    import pyarrow
    import pyarrow.csv

    types = {"origin": pyarrow.int32(), "target": pyarrow.int32(), "value": pyarrow.float64()}
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(block.encode()),
            pyarrow.csv.ReadOptions(column_names=list(types), block_size=1 << 19),
            pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=types, null_values=[]),
        )
    except pyarrow.ArrowInvalid:
        return 0
    origins, targets, values = (
        np.concatenate([np.frombuffer(chunk.buffers()[1], kind, len(chunk)) for chunk in column.chunks])
        for column, kind in zip(table.columns, ("i4", "i4", "f8"), strict=True)
    )
    entries.add(origins, targets, values, range(lines_before + 1, lines_before + 1 + len(values)))
    return len(values)


def _add_any_lines(entries: Entries, block: str, lines_before: int, path: Path) -> int:
    rows: list[tuple[int, int, float, int]] = []
    for line, text in enumerate(block.split("\n"), lines_before + 1):
        words = text.split()
        try:
            if not words or words[0].startswith("#"):
                continue
            if len(words) > 1 and ":" in words[1]:  # The row form: origin value:target[:action] ...
                for value, target, *_ in (word.split(":") for word in words[1:]):
                    rows.append((index(words[0]), index(target), number(value), line))
            elif len(words) == 3 or (len(words) == 4 and words[3][0] not in "0123456789.+-*/"):
                rows.append((index(words[0]), index(words[1]), number(words[2]), line))
            else:
                raise ValueError(f"expected 'from to value', got {text.strip()[:40]!r}")
        except ValueError as error:
            raise error_at(path, line, str(error)) from None
    entries.add_rows(rows)
    return block.count("\n")


def write(chain: MarkovChain, path: Path, dialect: str) -> None:
    from leanhmm.io.tables import write_rows

    edges, kind = without_deadlocks(chain).tocoo(), "ctmc" if chain.continuous else "dtmc"
    header = kind if dialect == "storm" else f"# Transitions ({kind.upper()})\n{chain.n_states} {edges.nnz}"
    with compressed_write(path) as file:
        file.write(f"{header}\n".encode())
        write_rows(file.write, [edges.row, edges.col, edges.data], " ")
