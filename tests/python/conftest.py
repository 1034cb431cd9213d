import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scènes")
    subprocess.run([sys.executable, "-m", "dyseg", "demo", folder], check=True, stdout=subprocess.DEVNULL)
    return folder
