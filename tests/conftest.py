import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if not os.environ.get("LEANHMM_DATA"):
        pytest.skip("set LEANHMM_DATA to run the tests on real data")
    return Path(os.environ["LEANHMM_DATA"])
