import os
import signal
from functools import cache

# Before NumPy loads. On the tests' tiny matrices, its threads would only spin against each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings
from support import checkpoints, reference
from support.downloads import DOWNLOADS
from support.scripted import scripted_service

import geexmlx
from geexmlx.convert import convert
from geexmlx.library import install, locations
from geexmlx.settings.values import Settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
settings.load_profile("seeded")
# A background job ignores Ctrl-C, and one under nohup ignores SIGHUP. The processes to which the
# tests send those would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the user's own models or settings."""
    for name in [name for name in os.environ if name.startswith("GEEX_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GEEX_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GEEX_SHARED", "false")  # those that want a daemon see to it that it stops
    return tmp_path / "home"


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """The publisher's folder for a family, with random weights."""

    @cache
    def make(family):
        return checkpoints.write(tmp_path_factory.mktemp(family), family)

    return make


@pytest.fixture(scope="session")
def converted(tmp_path_factory, generated):
    @cache
    def make(family, bits=4, group_size=64, *, plain_rounding=True):  # which is much quicker
        folder = tmp_path_factory.mktemp("model") / family
        convert(
            generated(family),
            folder,
            bits=bits,
            group_size=group_size,
            plain_rounding=plain_rounding,
        )
        return folder

    return make


@pytest.fixture(scope="session")
def converted_reference(tmp_path_factory):
    @cache
    def make(name, bits):
        folder, source = tmp_path_factory.mktemp("reference") / name, reference.checkpoint(name)
        if "lora" in name:
            convert(
                reference.checkpoint(name.partition("-")[0]),
                folder,
                bits=bits,
                lora=source,
                plain_rounding=True,
            )
        else:
            convert(source, folder, bits=bits, plain_rounding=True)
        return folder

    return make


@pytest.fixture(params=["cpu", "mlx"])
def backend(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("mlx_backend")


@pytest.fixture(scope="session")
def mlx_backend(request):
    """MLX's CPU device, or the GPU that `--gpu` insists on."""
    if gpu := request.config.getoption("--gpu"):
        return gpu
    pytest.importorskip("mlx.core", reason="MLX is not installed")
    return "mlx-cpu"


def pytest_addoption(parser):
    parser.addoption("--gpu", choices=["metal", "cuda"], help="run the MLX tests on this GPU")
    parser.addoption("--cycles", type=int, default=1, help="repeat each test of a clean exit")


@pytest.fixture(scope="session")
def trained():
    """The folder of a real small model, downloaded once."""

    @cache
    def pull(name):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("GEEX_HOME", str(DOWNLOADS))
            try:
                return install.obtain(locations.locate(name)).path
            except geexmlx.ModelError as error:
                if os.environ.get("CI"):
                    raise
                pytest.skip(f"{name} cannot be downloaded: {error}")

    return pull


@pytest.fixture(scope="session")
def publishers_folder(trained):
    """The download that a real small model was converted from."""

    def find(name):
        trained(name)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("GEEX_HOME", str(DOWNLOADS))
            return install.find_checkpoint(locations.locate(name))

    return find


@pytest.fixture(scope="session")
def base_model(trained):
    with geexmlx.load(trained("smollm2-360m"), backend="cpu") as model:
        yield model


@pytest.fixture
def scripted(converted):
    """A model with a real tokenizer and engine, whose backend says what the test tells it to."""
    services = []

    def load(script, family="llama", **overrides):
        settings = Settings(model=str(converted(family)), backend="cpu", **overrides)
        services.append(scripted_service(settings, script))
        return geexmlx.Model(services[-1])

    yield load
    for opened in services:
        opened.close()
