import os
from pathlib import Path

import pytest

from leanhmm.cli import main


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if not os.environ.get("LEANHMM_DATA"):
        pytest.skip("set LEANHMM_DATA to run the tests on real data")
    return Path(os.environ["LEANHMM_DATA"])


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run a command in a temporary folder, and return what it printed. An error raises SystemExit."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["leanhmm", *map(str, arguments)])
        try:
            main()
        except SystemExit as exit:
            if exit.code:
                raise
        return capsys.readouterr().out

    return run
