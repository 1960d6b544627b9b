"""What one cell of a table holds: a number, a missing value, a date or a word."""

import re
from collections.abc import Iterable

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "+nan", "null", "none"})

_DATE_OR_TIME = re.compile(r"\d+[-/:]\d|\d+\.\d+\.\d|\d{4} ?[QMW]\d")
_INFINITY = re.compile(r"[+-]?(inf|infinity|∞)", re.IGNORECASE)


def _number_pattern(decimal_mark: str, group_mark: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group_mark} '\u00a0\u202f\u2019]\d{{3}})+)"
    return re.compile(rf"[+-]?({whole}([{decimal_mark}]\d*)?|[{decimal_mark}]\d+)([eE][+-]?\d+)?", re.ASCII)


_NUMBER_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_GROUP_MARKS = re.compile(r"[^\d.eE+-]")


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number: `1,234` has two, `abc` none."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if _INFINITY.fullmatch(cell):
        return dict.fromkeys(_NUMBER_PATTERNS, float("inf"))
    return {
        mark: float(_GROUP_MARKS.sub("", cell if mark == "." else cell.replace(".", "").replace(",", ".")))
        for mark, pattern in _NUMBER_PATTERNS.items()
        if pattern.fullmatch(cell)
    }


def is_number(cell: str) -> bool:
    cell = cell.replace("\N{MINUS SIGN}", "-")
    return any(pattern.fullmatch(cell) for pattern in (*_NUMBER_PATTERNS.values(), _INFINITY))


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_date(cell: str) -> bool:
    return _DATE_OR_TIME.match(cell) is not None


def is_word(cell: str) -> bool:
    return not (is_number(cell) or is_missing(cell) or is_date(cell))


def proven_decimal_marks(cells: Iterable[str]) -> list[str]:
    """The decimal mark of each cell that is a number under one mark only."""
    return [next(iter(values)) for values in map(readings, cells) if len(values) == 1]
