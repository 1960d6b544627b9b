"""Plain-text tables, for terminals and notebooks."""

import html
from collections.abc import Iterable, Sequence

MOST_ROWS, MOST_COLUMNS = 40, 12


class Printable:
    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], total: int) -> str:
    """Return right-aligned columns: the first rows of `total`."""
    lines = [list(header), *([str(cell) for cell in row] for row, _ in zip(rows, range(MOST_ROWS), strict=False))]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = "\n".join("".join(cell.rjust(width + 2) for cell, width in zip(line, widths, strict=True)) for line in lines)
    return text + (f"\n  ... and {total - MOST_ROWS:,} more" if total > MOST_ROWS else "")
