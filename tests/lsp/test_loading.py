"""When the bridge loads a model, and when it does not."""

import asyncio
import threading
from types import SimpleNamespace

import psutil

from geexmlx.lsp.model_loader import ModelLoader
from geexmlx.lsp.suggester import Suggester
from geexmlx.lsp.suggestion_cache import Query
from geexmlx.settings.values import Settings


def test_a_new_model_is_planned_only_once_the_old_one_has_closed():
    events, may_close = [], threading.Event()

    def connect(settings, progress):
        def close():
            may_close.wait(30)
            events.append(f"close {settings.model}")

        events.append(f"open {settings.model}")
        return SimpleNamespace(describe=lambda: None, close=close)

    async def scenario():
        loader = ModelLoader(Settings(model="a"), lambda *_: None, connect=connect)
        await loader.model()
        for name in "bc":  # b is given up before it had its turn
            loader.configure(Settings(model=name))
            loader.start()
        await asyncio.sleep(0.05)
        may_close.set()
        await loader.model()

    asyncio.run(scenario())
    assert events == ["open a", "close a", "open c"]


def test_nothing_is_fetched_ahead_on_battery(monkeypatch):
    monkeypatch.setattr(psutil, "sensors_battery", lambda: SimpleNamespace(power_plugged=False))
    loader = ModelLoader(Settings(), report=None)

    async def scenario():
        Suggester(loader).warm(lambda: Query("a.py", "python", "x = ", "", ()), after=0)
        await asyncio.sleep(0.05)

    asyncio.run(scenario())
    assert loader.state == "not loaded"
