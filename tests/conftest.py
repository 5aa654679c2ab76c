import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def mirror():
    """The folder of real data, laid out as <source>/<file name>."""
    folder = os.environ.get("SIGNRATE_MIRROR")
    if not folder:
        pytest.skip("real data is needed: set SIGNRATE_MIRROR to a folder that holds it")
    return Path(folder).resolve()
