"""Where the real models that the tests use are kept between runs."""

import os
from pathlib import Path

DOWNLOADS = Path(os.environ.get("GEEX_TEST_HOME", Path(__file__).parents[2] / "build/test-home"))
