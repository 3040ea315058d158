import shutil

import pytest


@pytest.fixture
def source(generated, tmp_path):
    """A checkpoint that the test may change."""
    return shutil.copytree(generated("codegeex2"), tmp_path / "source")
