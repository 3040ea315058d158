"""Runs a test on an MLX backend."""

from contextlib import closing

from geexmlx.backends.devices import find_device
from geexmlx.backends.mlx.backend import MlxBackend
from geexmlx.engine.model_thread import ModelThread
from geexmlx.library.install import open_model


def on_own_thread(job):
    worker = ModelThread()
    try:
        return worker.call(job)
    finally:
        worker.stop(lambda: None)


def with_backend(name, folder, function, layers=None):
    """Calls `function` with an MLX backend, on a thread of its own as in real use."""

    def job():
        with closing(MlxBackend(open_model(folder), find_device(name), layers)) as backend:
            return function(backend)

    return on_own_thread(job)
