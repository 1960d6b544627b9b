"""Tables read back exactly, and files appear whole or not at all."""

import gzip
import os
import stat
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from leanhmm.errors import InputError
from leanhmm.io.atomic import atomic_write
from leanhmm.io.series import read_series
from leanhmm.io.tables import write_table

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")
PIECES = [
    {"state": np.array([0, 2], dtype=np.uint8), "p, smoothed": np.array([0.5, np.nan])},
    {"state": np.array([1]), "p, smoothed": np.array([0.1])},
]
TEXT = 'state,"p, smoothed"\n0,0.5\n2,nan\n1,0.1\n'


def test_plain_gzipped_and_standard_output_hold_the_same_text(tmp_path, capsys):
    write_table(tmp_path / "a.csv", PIECES)
    write_table(tmp_path / "a.csv.gz", iter(PIECES))
    write_table(None, PIECES)
    assert (tmp_path / "a.csv").read_text() == TEXT
    assert gzip.decompress((tmp_path / "a.csv.gz").read_bytes()).decode() == TEXT
    assert capsys.readouterr().out == TEXT


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_floats_and_missing_values_read_back_exactly(tmp_path, dtype):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(70_000, 2)) * 10.0 ** rng.integers(-30, 30, (70_000, 2))).astype(dtype)[:, 0]
    values[[0, 5, 40_000, -1]] = np.nan
    write_table(tmp_path / "a.csv", [{"x": values}])
    assert_array_equal(read_series(tmp_path / "a.csv"), values.astype(np.float64))


@pytest.mark.parametrize(
    "bad_piece",
    [{"other": np.ones(1)}, {"state": np.ones(1), "p, smoothed": np.ones(2)}, dict.fromkeys(PIECES[0], np.eye(2))],
)
def test_an_error_leaves_the_old_file_and_nothing_else(tmp_path, bad_piece):
    path = tmp_path / "a.csv"
    path.write_text("old")
    with pytest.raises(ValueError):
        write_table(path, [*PIECES, bad_piece])
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_unusable_targets_are_named(tmp_path):
    for path in (tmp_path, tmp_path / "absent" / "a.csv"):
        with pytest.raises(InputError) as caught:
            write_table(path, PIECES)
        assert f"Cannot write {path}:" in str(caught.value)


@posix_only
def test_a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode(tmp_path):
    path = tmp_path / "a.csv"
    umask = os.umask(0o027)
    try:
        write_table(path, PIECES)
    finally:
        os.umask(umask)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    path.chmod(0o600)
    write_table(path, PIECES)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@posix_only
def test_a_link_stays_a_link(tmp_path):
    link = tmp_path / "link"
    link.symlink_to("target")
    write_table(link, PIECES)
    assert link.is_symlink()
    assert (tmp_path / "target").read_text() == TEXT


@posix_only
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with atomic_write(pipe) as file:
            file.write(b"abc")
        assert reader.read() == b"abc"
    assert pipe.is_fifo()


@posix_only
def test_dev_stdout_appends_where_the_shell_appends(tmp_path):
    log = tmp_path / "log"
    log.write_text("old ")
    code = "from leanhmm.io.atomic import atomic_write\nwith atomic_write('/dev/stdout') as f: f.write(b'new')"
    with log.open("ab") as output:
        subprocess.run([sys.executable, "-c", code], stdout=output, check=True)
    assert log.read_text() == "old new"
