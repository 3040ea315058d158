import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

from support.scripted import says

from geexmlx.server.app import build_app
from geexmlx.server.guard import Access


def test_a_reply_that_nobody_reads_ends_quietly_when_draining_does(scripted):
    app = build_app(scripted(says("a", "bc"))._service, Access())
    scope = {
        "type": "http",
        "method": "POST",
        "path": "/v1/completions",
        "headers": [(b"host", b"localhost")],
    }

    async def scenario():
        messages, is_stuck = asyncio.Queue(), asyncio.Event()
        messages.put_nowait({"type": "http.request", "body": json.dumps({"prompt": "a"}).encode()})

        async def send(message):
            is_stuck.set()
            await asyncio.Event().wait()

        reply = asyncio.ensure_future(app(scope, messages.get, send))
        await is_stuck.wait()
        reply.cancel()  # as uvicorn does
        await asyncio.wait([reply], timeout=30)
        return reply.done() and reply.exception() is None

    with ThreadPoolExecutor() as pool:  # the page's tests may have left a loop in this thread
        assert pool.submit(asyncio.run, scenario()).result()
    assert len(app.state.shared.admission) == 0
