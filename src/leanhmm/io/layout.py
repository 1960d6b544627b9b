"""How a table is laid out, judged from its first lines: delimiter, header, columns and decimal mark."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import mode

import clevercsv

from leanhmm.errors import InputError
from leanhmm.io import cells
from leanhmm.io.columns import Column, choose_column, time_column

_SAMPLE_ROWS = 500
_SNIFFED_LINES = 40
_DELIMITERS = [",", ";", "\t", "|", " "]
_DECIMAL_COMMA_NUMBER = re.compile(r"[-+\u2212]?\d+(,\d+)?([eE][-+]?\d+)?")


class NoDataError(InputError):
    """The text ends before its first row of data."""


@dataclass(frozen=True)
class Row:
    line: int  # The line it ends on, counted from 1.
    cells: list[str]

    @property
    def filled_width(self) -> int:
        """The number of cells, not counting empty ones at the end."""
        width = len(self.cells)
        while width and not self.cells[width - 1]:
            width -= 1
        return width

    def cell(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""


@dataclass(frozen=True)
class Layout:
    delimiter: str
    lines_above_data: int
    usual_width: int
    least_width: int
    greatest_width: int
    position: int  # Of the series' column, from 0.
    name: str
    has_index: bool
    time_position: int | None
    decimal_mark: str
    decimal_mark_is_proven: bool


def split_rows(text: str, delimiter: str, lines_before: int, path: str) -> Iterator[Row]:
    """Yield rows of cells without their outer spaces. A blank line is a row of no cells."""
    lines = (line.strip(" \n") + "\n" for line in io.StringIO(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = lines_before
    try:
        for row in reader:
            line = lines_before + reader.line_num
            yield Row(line, [cell.strip() for cell in row])
    except csv.Error as error:
        raise InputError(f"{path}, line {line + 1}: a stray quote or an overlong cell ({error}).") from error


def find_layout(text: str, wanted: str | int | None, path: str) -> Layout:
    """The layout of the table that begins with `text`."""
    if not text.strip():
        raise NoDataError(f"{path} is empty.")
    delimiter = _sniff_delimiter(text)
    above, data = _split_off_heading(text, delimiter, path)
    if delimiter == "," and _is_one_column_of_decimal_commas(above, data, wanted, path):
        delimiter = ";"
        above, data = _split_off_heading(text, delimiter, path)
    elif delimiter == " " and mode(len(row.cells) for row in data) == 1:
        delimiter = ","  # The spaces were in the name of the only column.
        above, data = _split_off_heading(text, delimiter, path)

    usual_width = mode(len(row.cells) for row in data)
    filled_width = mode(row.filled_width for row in data)
    headers = _headers(above, filled_width, usual_width)
    if headers and not above[-1].cell(0).startswith("# "):
        _refuse_doubtful_header(headers[-1], path)
    width = max([usual_width, *(len(header.cells) for header in headers[-1:])])
    columns = [
        Column(
            position,
            names=[name for header in headers if (name := header.cell(position))],
            sample=[row.cell(position) for row in data],
        )
        for position in range(width)
    ]
    column = choose_column(columns, wanted, path)
    time = time_column(columns, column)
    proven_mark = _proven_decimal_mark(column, columns)
    return Layout(
        delimiter=delimiter,
        lines_above_data=above[-1].line if above else 0,
        usual_width=usual_width,
        least_width=max(filled_width, min(usual_width, column.position + 1)),
        greatest_width=width,
        position=column.position,
        name=column.title,
        time_position=time.position if time and time.position < usual_width else None,
        has_index=column.position > 0 and columns[0].is_index,
        decimal_mark=proven_mark or ("," if delimiter == ";" and width > 1 else "."),
        decimal_mark_is_proven=proven_mark is not None,
    )


def _sniff_delimiter(text: str) -> str:
    lines = [line.strip(" ") for line in text.split("\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS] if line.strip()]
    # The last lines of the sample are the least likely to be a title.
    sample = "\n".join(line[:1000] for line in lines[-_SNIFFED_LINES:])
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=_DELIMITERS)
    return (dialect and dialect.delimiter) or ","


def _split_off_heading(text: str, delimiter: str, path: str) -> tuple[list[Row], list[Row]]:
    """The title and header rows, and a sample of the data rows under them."""
    rows = []
    for row in split_rows(text, delimiter, 0, path):
        if row.filled_width or row.cells == [""]:
            rows.append(row)
        if len(rows) == _SAMPLE_ROWS:
            break
    later_rows = rows[len(rows) // 2 :]
    width = mode(row.filled_width for row in reversed(later_rows)) if rows else 0
    rows_are_labelled = 2 * sum(cells.is_word(row.cell(0)) for row in later_rows) > len(later_rows)
    for count, row in enumerate(rows):
        if _is_gap_under_title(rows, count):
            continue
        if _is_data(row, rows[count - 1] if count else None, width, rows_are_labelled):
            return rows[:count], rows[count:]
    raise NoDataError(f"{path} has no rows of numbers. Its last line read is {_last_line(text)!r}.")


def _is_gap_under_title(rows: list[Row], count: int) -> bool:
    """In a single column, a spreadsheet saves the empty row between title and header as an empty cell."""
    following = rows[count + 1].cell(0) if count + 1 < len(rows) else ""
    return rows[count].cells == [""] and cells.is_word(following) and not _is_one_word(rows[0].cell(0))


def _last_line(text: str) -> str:
    return text.rstrip().rpartition("\n")[2][:60]


def _is_data(row: Row, previous: Row | None, width: int, rows_are_labelled: bool) -> bool:
    """Whether the data start at this row. In doubt they do: a bad row is then an error, and is not lost."""
    first = row.cell(0)
    if first.startswith("#") and not (cells.is_missing(first) or first.endswith(("!", "?"))):
        return False  # A comment, as against a spreadsheet's #N/A or #DIV/0!.
    under_header = (
        previous is not None
        and previous.line == row.line - 1
        and previous.filled_width >= width
        and all(map(cells.is_word, previous.cells[1 : previous.filled_width]))
        and not previous.cell(0).startswith("#")
    )
    if width <= 1 and row.filled_width <= 1:
        under_name = under_header and previous is not None and _is_one_word(previous.cell(0))
        return under_name or not cells.is_word(first) or re.fullmatch(r"[-+.]*\d\S*", first) is not None
    if cells.is_number(first) or (first and cells.is_missing(first)):
        return True
    if cells.is_date(first):
        return under_header or row.filled_width > 1 or len(row.cells) >= width
    if not any(cells.is_number(cell) or (cell and cells.is_missing(cell)) for cell in row.cells):
        return under_header and rows_are_labelled
    if row.cells == ["", *map(str, range(len(row.cells) - 1))] and previous is None:
        return False  # The header that pandas gives to unnamed columns.
    return not first or (row.filled_width >= width and under_header) or (rows_are_labelled and width > 1)


def _is_one_word(cell: str) -> bool:
    """One word, perhaps with a unit in brackets: a column's name, and unlikely to be a title."""
    return re.fullmatch(r"[\w.-]+( ?[(\[]\S+[)\]])?", cell) is not None


def _refuse_doubtful_header(header: Row, path: str) -> None:
    """`time,1,2` is a header, but `about 0.1,2.5` or `#REF!,2.5` may be a damaged row of data."""
    if re.search(r"\d|!$", header.cell(0)) and any(map(cells.is_number, header.cells[1:])):
        raise InputError(
            f"{path}, line {header.line}: {header.cell(0)!r} could start a header or a row of data. "
            "Correct it, or give the columns names that are not numbers."
        )


def _headers(above: list[Row], filled_width: int, usual_width: int) -> list[Row]:
    """The last one or two rows above the data, if they are wide enough to name the columns."""
    headers: list[Row] = []
    for row in reversed(above[-2:]):
        names = [row.cell(0).lstrip("# "), *row.cells[1:]]
        if row.cell(0) == "#" and len(names) > usual_width:
            names = names[1:]
        if len(names) == usual_width - 1 == filled_width - 1 and not headers and len(names) > 1:
            names = ["rownames", *names]  # R leaves this name out.
        if len(names) < filled_width or (headers and (not all(names[1:]) or len(names) == 1)):
            break
        headers.insert(0, Row(row.line, names))
    return headers


def _is_one_column_of_decimal_commas(above: list[Row], data: list[Row], wanted: str | int | None, path: str) -> bool:
    """Tell `3,14` from a row of two integers, which no dialect can."""
    lines = [",".join(row.cells) for row in data if len(row.cells) > 1]
    if not lines or (above and len(above[-1].cells) > 1) or 2 * len(lines) < len(data):
        return False
    if 10 * sum(_DECIMAL_COMMA_NUMBER.fullmatch(line) is None for line in lines) > len(lines):
        return False
    if Column(0, [], [row.cell(0) for row in data]).counts_up:
        return False
    has_one_name = bool(above) and (_is_one_word(above[-1].cell(0)) or above[-1].cell(0) == wanted)
    if has_one_name or any(re.search(r"^-0,|,0\d", line) for line in lines):
        return True
    if wanted is None:
        raise InputError(
            f"{path}: {lines[0]!r} could be one number with a decimal comma, or two columns. "
            "Put a one-word name above a single column, or choose one of two with --column."
        )
    return False


def _proven_decimal_mark(column: Column, columns: list[Column]) -> str | None:
    if own_marks := cells.proven_decimal_marks(column.sample):
        return mode(own_marks)
    marks = {mark for other in columns for mark in cells.proven_decimal_marks(other.sample)}
    return marks.pop() if len(marks) == 1 else None
