"""An editor's settings. A project can supply them, so they may narrow but never widen."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from geexmlx.errors import GeexError
from geexmlx.settings.home import settings_file
from geexmlx.settings.values import Settings, setting_name, with_values

log = logging.getLogger(__name__)

_USERS_ALONE = ("model", "server", "api_key")
# Turning one of these up lets more of the user's code be read, sent or stored.
_ONLY_DOWN = ("enabled", "project_context", "prefetch", "next_edits", "disk_cache")


class EditorSettings:
    def __init__(self, own: Settings) -> None:
        """`own` is what the settings file, the variables and the flags say."""
        self.own = self._start = self._limits = own

    def start_from(self, initial: Settings) -> None:
        """Later values are applied to the editor's `initial` settings, and cannot widen them.

        An editor may stay switched off until it has sent the rest, so `enabled` can come back.
        """
        self._start, self._limits = initial, replace(initial, enabled=self.own.enabled)

    def given(self, values: Mapping[str, object]) -> Settings:
        """A value that is refused costs only itself: the others may be keeping files private."""
        settings = self._start
        for key, value in values.items():
            try:
                changed = with_values(settings, {key: value}, "editor settings")
                self._require_narrower(changed, setting_name(key))
                settings = changed
            except GeexError as error:
                log.error("%s", error)
        return settings

    def _require_narrower(self, changed: Settings, name: str) -> None:
        if name in _USERS_ALONE and getattr(changed, name) != getattr(self._limits, name):
            action = f"choose the {name}"
        elif name in _ONLY_DOWN and getattr(changed, name) > getattr(self._limits, name):
            action = f"turn {name} up"
        else:
            return
        raise GeexError(
            f"An editor's settings cannot {action}, since a project could have supplied them. "
            f"Set it in {settings_file()}, and restart geex."
        )
