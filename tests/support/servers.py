"""A real HTTP server in this process, for a service that a test controls."""

import asyncio
import threading
from contextlib import contextmanager

from geexmlx.server import app
from geexmlx.server.guard import Access


@contextmanager
def serving_scripted(model, access=None, port=0):
    server = app.Server(app.build_app(model._service, access or Access()))
    with app.listen("127.0.0.1", port) as listener:
        listener.listen()
        thread = threading.Thread(target=lambda: asyncio.run(app.serve(server, listener)))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
