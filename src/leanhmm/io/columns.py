"""Which column of a table holds the series."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leanhmm.errors import InputError
from leanhmm.io import cells

_INDEX_NAME = re.compile(
    r"(time|timestamp|datetime|date|year|quarter|month|week|day|hour|minute|seconds?|epoch|unix"
    r"|index|idx|id|rownames?|row|step|timestep|frame|unnamed: 0)"
    r"([ _/](s|sec|ms|us|ns|min|h|utc|stamp|step|index)| ?[(\[].*)?"
)
# These also name measurements (T, I), so they count only on a column that rises.
_RISING_INDEX_NAME = re.compile(r"(t|i|k|n|no\.?|#|obs|sample)( ?[(\[].*)?")
_ROW_NUMBER_NAME = re.compile(r"index|idx|id|rownames?|row|unnamed: 0|i|k|n|no\.?|#|obs|sample")
_MOST_COLUMNS_LISTED = 12


@dataclass(frozen=True)
class Column:
    """A column as the first rows of the file show it."""

    position: int
    names: list[str]  # One for each header line, such as a name and then a unit.
    sample: list[str]

    def __str__(self) -> str:
        return f"{self.position + 1} ({' '.join(self.names)[:60]!r})" if self.names else f"{self.position + 1}"

    @property
    def title(self) -> str:
        return " ".join(self.names)[:60]

    @property
    def is_time(self) -> bool:
        """Whether it is an index that is more than the rows' numbers."""
        return self.is_index and not any(_ROW_NUMBER_NAME.fullmatch(plain_name(name)) for name in self.names[:1])

    @property
    def is_clock(self) -> bool:
        """Whether it has dates or the name of a time, and neither repeats nor runs backwards."""
        is_marked = self.is_named_as_index or any(map(cells.is_date, self.sample[:1]))
        return is_marked and len(set(self.sample)) == len(self.sample) and self.numbers == sorted(self.numbers)

    @cached_property
    def numbers(self) -> list[float]:
        return [min(values.values(), key=abs) for values in map(cells.readings, self.sample) if values]

    @property
    def may_have_numbers_later(self) -> bool:
        is_long_file = len(self.sample) >= 100
        return is_long_file and bool(self.names or any(self.sample)) and all(map(cells.is_missing, self.sample))

    @property
    def is_named_as_index(self) -> bool:
        rises = len(self.numbers) > 1 and self.numbers == sorted(set(self.numbers))
        return any(
            _INDEX_NAME.fullmatch(name) or (rises and _RISING_INDEX_NAME.fullmatch(name))
            for name in map(plain_name, self.names)
        )

    @property
    def counts_up(self) -> bool:
        """Whether it rises in even steps, give or take rounding."""
        if len(self.numbers) < 3 or not np.isfinite(self.numbers).all():
            return False
        steps = np.diff(self.numbers)
        step = np.median(steps)
        return bool(steps.min() > 0 and np.mean(abs(steps - step) <= 0.05 * step) >= 0.9)

    @property
    def is_index(self) -> bool:
        return self.is_named_as_index or self.counts_up or any(map(cells.is_date, self.sample[:1]))


def plain_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def choose_column(columns: list[Column], wanted: str | int | None, path: str) -> Column:
    """The column with that name or number, or else the only one that can be a series."""
    if wanted is None:
        return _only_candidate(columns, path)
    if isinstance(wanted, str):
        named = [column for column in columns if wanted in column.names] or [
            column for column in columns if plain_name(wanted) in map(plain_name, column.names)
        ]
        if len(named) > 1:
            raise InputError(f"{path}: columns {_listed(named)} share a name. Give --column a number.")
        if named:
            return named[0]
    for column in columns:
        if str(wanted).strip() == str(column.position + 1):
            return column
    header = "Its columns are" if any(column.names for column in columns) else "It has no header; use one of"
    raise InputError(f"{path} has no column {wanted!r}. {header} {_listed(columns)}.")


def time_column(columns: list[Column], series: Column) -> Column | None:
    """The series' times. Past the first column, rising evenly is not enough: a ramp of voltage does that too."""
    times = [column for column in columns if column is not series and column.is_time]
    likely = [column for column in times if column.is_clock] + [column for column in times if column.position == 0]
    return likely[0] if likely else None


def _only_candidate(columns: list[Column], path: str) -> Column:
    if len(columns) == 1 and not (columns[0].is_named_as_index and columns[0].counts_up):
        return columns[0]
    numeric = [column for column in columns if column.numbers or column.may_have_numbers_later]
    candidates = [column for column in numeric if not column.is_index]
    if not candidates:
        # In a very short file the series itself may rise evenly by chance.
        candidates = [
            column
            for column in numeric
            if column.position > 0 and len(column.sample) < 10 and not column.is_named_as_index
        ]
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise InputError(f"{path}: the series could be column {_listed(candidates)}. Choose with --column.")
    raise InputError(
        f"{path} has no column of numbers, other than times or row numbers. "
        f"Its columns are {_listed(columns)}. Choose with --column."
    )


def _listed(columns: list[Column]) -> str:
    more = len(columns) - _MOST_COLUMNS_LISTED
    return ", ".join(map(str, columns[:_MOST_COLUMNS_LISTED])) + (f" and {more} more" if more > 0 else "")
