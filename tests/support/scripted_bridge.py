"""`geex lsp` on the scripted backend. Its arguments are a model's folder and a script as JSON."""

import json
import sys

from geexmlx.lsp.transport import serve_stdio
from geexmlx.settings.values import Settings
from support.scripted import Script, scripted_service

script = Script(**{"logprob": -0.001} | json.loads(sys.argv[2]))  # sure enough for the floor
settings = Settings(model=sys.argv[1], backend="cpu", timeout=100)
sys.exit(serve_stdio(settings, lambda settings, progress: scripted_service(settings, script)))
