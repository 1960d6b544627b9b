"""A series reads the same however it was saved, or fails with the cause and the place."""

import gzip
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from leanhmm.errors import InputError
from leanhmm.io import series, text
from leanhmm.io.series import read_pieces, read_series

NAN = np.nan
CLEAN = "time,level\n0.1,1.5\n0.2,-0.25\n0.3,NA\n0.4,1204.5\n0.5,3\n"
VALUES = [1.5, -0.25, NAN, 1204.5, 3]
ROWS = CLEAN.partition("\n")[2]
ONE_COLUMN = "level\n1.5\n-0.25\nNA\n1204.5\n3\n"
FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": ROWS.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs, decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "aligned with spaces": "  " + CLEAN.replace(",", "    ").replace("\n", " \n  "),
    "spaces around cells": CLEAN.replace(",", " , "),
    "CR LF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CR LF": ONE_COLUMN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "no header": ROWS,
    "title": "Run 7, second try\n\n" + CLEAN,
    "padded title": "Run 7,\n,\n" + CLEAN,
    "settings above": "rate,1000\ngain,2.5\n" + CLEAN,
    "units": "time,level\ns,pA\n" + ROWS,
    "commented header": "# time level\n" + ROWS.replace(",", " "),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "empty row": CLEAN.replace("0.3", ",\n0.3") + ",\n",
    "delimiter at line ends": CLEAN.replace("\n", ",\n"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "thousands": CLEAN.replace("1204.5", '"1,204.5"'),
    "empty cell": CLEAN.replace("NA", ""),
    "typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "pandas header": ",0\n0,1.5\n1,-0.25\n2,\n3,1204.5\n4,3\n",
    "labelled rows": "a,1.5\nb,-0.25\nc,NA\nd,1204.5\ne,3\n",
    "one column": ONE_COLUMN,
    "one column, no header": ONE_COLUMN.removeprefix("level\n"),
    "one column, title": "My results\n" + ONE_COLUMN,
    "one column, title and gap": 'My results\n""\n' + ONE_COLUMN,
    "Cyrillic code page": CLEAN.replace("level", "\u0442\u043e\u043a").encode("cp1251"),
    "one column, spaced name": ONE_COLUMN.replace("level", "water level"),
    "one column, decimal commas": ONE_COLUMN.replace(".", ","),
    "one column, outer blank lines": "\n" + ONE_COLUMN + "\n\n",
    "one column, empty quotes": ONE_COLUMN.replace("NA", '""'),
}


@pytest.fixture
def save(tmp_path):
    def save(content, name="series.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few thousand rows span many blocks, each still long enough for the bulk parser."""
    monkeypatch.setattr(text, "FIRST_BLOCK_BYTES", 1024)
    monkeypatch.setattr(series, "FIRST_BLOCK_BYTES", 1024)
    monkeypatch.setattr(text, "BLOCK_BYTES", 4099)


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_same_values(save, form):
    assert_array_equal(read_series(save(FORMS[form])), VALUES)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings(save, encoding, pack):
    path = save(pack(CLEAN.replace("level", "Température").encode(encoding)))
    assert_array_equal(read_series(path, "température"), VALUES)


@pytest.mark.parametrize("column", ["level", " LEVEL ", 2, "2"])
def test_column_by_name_or_number(save, column):
    assert_array_equal(read_series(save("a, Level ,b\n1,5,3\n4,2,6\n"), column), [5, 2])


def test_digits_are_a_name_first_and_an_int_is_always_a_position(save):
    path = save("time,1,2\n0,5,7\n1,6,9\n")
    assert_array_equal(read_series(path, "2"), [7, 9])
    assert_array_equal(read_series(path, 2), [5, 6])


@pytest.mark.parametrize(
    "content",
    [
        "year,count\n1900,7\n1901,4\n1902,9\n",
        "rownames,dat\n1,7\n2,4\n3,9\n",
        "0.0001,7\n0.0002,4\n0.0003,9\n",
        "1900,7\n1901,4\n1902,9\n",
        "x,Time (s)\n7,0.1\n4,0.5\n9,0.6\n",
        "2024-01-01 00:00,7\n2024-01-01 00:01,4\n2024-01-01 00:05,9\n",
        "t,site,x\n1,a,7\n2,b,4\n5,c,9\n",
    ],
)
def test_times_and_row_numbers_are_not_candidates(save, content):
    assert_array_equal(read_series(save(content)), [7, 4, 9])


@pytest.mark.parametrize(
    ("content", "column", "message"),
    [
        ("", None, "is empty"),
        (" \n\n", None, "is empty"),
        ("time,level\n", None, "no rows of numbers"),
        ("level\n", None, "no rows of numbers"),
        (bytes(range(256)) * 20, None, "not a text file"),
        (gzip.compress(CLEAN.encode())[:-12], None, "cut short"),
        (CLEAN, "lvl", r"no column 'lvl'. Its columns are 1 \('time'\), 2 \('level'\)"),
        (CLEAN, 0, "no column 0"),
        (CLEAN, 3, "no column 3"),
        (ROWS, "level", "no header"),
        ("a,a\n1,2\n", "a", "share a name"),
        ("time,a,b\n1,5,3\n2,4,8\n", None, r"2 \('a'\), 3 \('b'\). Choose with --column"),
        ("T,pressure\n21,5\n19,4\n20,8\n", None, "Choose with --column"),
        ("year\n1900\n1901\n1902\n", None, "other than times"),
        (CLEAN.replace("1.5", "oops"), None, "line 2: 'oops' is not a number"),
        (ROWS.replace("1.5", "oops"), None, "line 1: 'oops' is not a number"),
        (ROWS.replace("0.1", "#REF!"), None, "line 1: .* header or a row of data"),
        (ONE_COLUMN.replace("1.5", "oops"), None, "line 2: 'oops' is not a number"),
        ("1.5x\n2\n3\n", None, "line 1: '1.5x' is not a number"),
        ("Title\n\n" + CLEAN.replace("1204.5", "-inf"), None, "line 7: '-inf' is infinite"),
        (CLEAN.replace("1204.5", "1e999"), None, "line 5: '1e999' is infinite"),
        (CLEAN.replace("1204.5", "1204,5"), None, "line 5: .* has 3 cell"),
        (CLEAN.replace(",1204.5", ""), None, "line 5: .* has 1 cell"),
        (CLEAN.replace("1204.5", '"1204.5'), None, "line 5: a stray quote"),
        (CLEAN.replace("1204.5", '"12,5"'), None, "line 5: .* decimal point"),
        (CLEAN + "Total,1208.75\n\n", None, "line 7: .* summary"),
        (ONE_COLUMN.replace("NA", ""), None, "line 4: a blank line could be"),
        ("year;n\n1900;12\n1901;1.400\n", None, "line 3: '1.400' could be 1400 or 1.4"),
        ("x\n1,234\n2,500\n900\n", None, "line 2: '1,234' could be 1.234 or 1234"),
        ("month,x\nJan,oops\nFeb,1\nMar,2\n", None, "line 2: 'oops' is not a number"),
        ("level (pA)\noops\n1\n2\n", None, "line 2: 'oops' is not a number"),
        ("3,5\n2,7\n8,1\n", None, "decimal comma, or two columns"),
    ],
)
def test_errors_are_one_line_that_names_the_file(save, content, column, message):
    path = save(content)
    with pytest.raises(InputError, match=message) as caught:
        read_series(path, column)
    assert str(path) in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_single_value_without_a_line_end(save):
    assert_array_equal(read_series(save("x\n5")), [5])


def test_unreadable_paths(tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(InputError, match="Cannot read"):
            read_series(path)


def test_a_row_of_empty_cells_is_missing_where_there_are_no_times(save):
    assert_array_equal(read_series(save("a,b\n5,1\n,\n2,7\n"), "b"), [1, NAN, 7])


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r\r\n", "\r"])
@pytest.mark.parametrize(
    ("row", "mark"),
    [("{1}", "."), ("{0},{1}", "."), ("{0};{1}", ","), ("  {0}   {1} ", "."), ('{0},"{1}","a\nb"', ".")],
)
def test_long_files_read_exactly_across_blocks(save, line_end, row, mark):
    values = np.random.default_rng(0).normal(size=3000)
    values[7::97] = NAN
    lines = [row.format(step, repr(value).replace(".", mark)) for step, value in enumerate(values.tolist())]
    pieces = list(read_pieces(save(line_end.join(lines) + line_end)))
    assert len(pieces) > 10
    assert_array_equal(np.concatenate(pieces), values)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    "row",
    [
        *["", ",,", "9", "9,1", "9,1,a,b", '9,1,"open', "9,,a", "9, NA ,a", '9,"2",a', "9, 2 ,a", "9,+2,a"],
        *[f"9,{cell},a" for cell in ("NaN", "inf", "1e999", "0x10", "1_0", "1e", ".", "-", "2.", ".5", "1 2")],
    ],
)
def test_the_bulk_parser_agrees_with_reading_row_by_row(save, monkeypatch, row):
    lines = ["time,x,note", *(f"{step},{step % 7}.5,a" for step in range(3000))]
    lines[2000] = row
    path = save("\n".join(lines))

    def outcome():
        try:
            return read_series(path).tobytes()
        except InputError as error:
            assert "line 2001:" in str(error)
            return str(error)

    in_bulk = outcome()
    monkeypatch.setattr(series, "_read_plain_rows", lambda *_: None)
    assert outcome() == in_bulk


@pytest.mark.usefixtures("small_blocks")
def test_a_blank_line_that_ends_a_block_is_not_lost(save):
    with pytest.raises(InputError, match="line 512: a blank line"):
        read_series(save("10\n" + "1\n" * 510 + "\n" + "1\n" * 5000))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_reads_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_text, args=[CLEAN], daemon=True).start()
    assert_array_equal(read_series(pipe), VALUES)


def test_a_small_file_does_not_import_the_bulk_parser(save):
    code = "import sys; from leanhmm.io.series import read_series as r; r(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, save(CLEAN)], text=True).split()
    assert "pyarrow" not in modules


@pytest.mark.parametrize(
    ("name", "column", "length"),
    [
        ("classic/SP500.csv", None, 2780),
        ("classic/earthquakes.csv", None, 107),
        ("classic/fedfunds.csv", None, 226),
        ("classic/fret1.csv", 2, 1000),
        ("ion_channel/biological_patch.csv", None, 10001),
        ("ion_channel/3ch_outfinaltest1.csv.gz", 2, 99999),
        ("ion_channel/5ch_outfinaltest328_SKM.txt.gz", 1, 99999),
        ("power/REFIT_House2_2014-06.csv.gz", "aggregate", 43200),
    ],
)
def test_real_files(data, name, column, length):
    values = read_series(data / name, column)
    assert values.shape == (length,)
    assert np.isfinite(values).all()
    assert (np.diff(values) < 0).any()
