"""Editors' HTTP clients, replayed on a model that has no infill tokens.

The requests of llama.vim and minuet were recorded from the plugins, with our own words in the
messages. The others were rebuilt from their clients' source. Addresses and fields come from the
settings that we ship, where there are any.
"""

import http.client
import json
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support.http_client import events, fetch, post, send
from support.scripted import says

EDITORS = Path(__file__).parents[2] / "editors"
ABOVE, LINE, SUFFIX = "names = ['a', 'b']\nfor name in names:\n", "    print(", ")\n"
PREFIX = ABOVE + LINE
CURL = {"User-Agent": "curl/7.88.1", "Authorization": "Bearer"}
LLAMA_VIM = {"id_slot": 0, "cache_prompt": True, "model": ""}
SELECTION = {"role": "system", "content": "Edit this selection:\nx = 1"}
EDIT = LLAMA_VIM | {
    "messages": [SELECTION, {"role": "user", "content": "INSTRUCTION: rename x"}],
    "temperature": 0.1, "min_p": 0.1, "samplers": ["min_p", "temperature"], "stream": True,
}  # fmt: skip


@pytest.fixture
def url(serve):
    return serve(says(LINE, "name)\nprint(names)\n"), "codegeex2")


def test_llama_vims_suggestion(url):
    timings = ("n", "ms", "per_token_ms", "per_second")
    fields = [f"timings/{part}_{name}" for part in ("prompt", "predicted") for name in timings]
    body = LLAMA_VIM | {
        "input_prefix": ABOVE, "prompt": LINE, "input_suffix": f"{SUFFIX}\n", "input_extra": [],
        "n_predict": 128, "n_indent": 4, "stop": [], "stream": False, "top_k": 40, "top_p": 0.9,
        "samplers": ["top_k", "top_p", "infill"], "t_max_prompt_ms": 500, "t_max_predict_ms": 250,
        "response_fields": ["content", *fields, "truncated", "tokens_cached"],
    }  # fmt: skip
    status, text = fetch(url, "/infill", body, **CURL)
    assert status == 200 and text.startswith('{"content":"name"')
    assert list(json.loads(text)) == body["response_fields"]


def test_llama_vims_edit(serve):
    url = serve(says("assistant\n", "count = 1"), "qwen2")
    warm_up = LLAMA_VIM | {
        "messages": [SELECTION, {"role": "user", "content": ""}],
        "samplers": [], "n_predict": 0, "stream": False, "response_fields": [""],
    }  # fmt: skip
    assert fetch(url, "/v1/chat/completions", warm_up, **CURL)[0] == 200
    chunks = events(url, "/v1/chat/completions", EDIT)
    assert "".join(chunk["choices"][0]["delta"]["content"] for chunk in chunks) == "count = 1"


def test_a_refused_edit_fails_curl_so_that_llama_vim_keeps_the_selection(url):
    status, text = fetch(url, "/v1/chat/completions", EDIT)
    assert status == 400 and "base model" in json.loads(text)["error"]["message"]
    with pytest.raises(http.client.IncompleteRead):
        send(url, "/v1/chat/completions", EDIT, **CURL).getresponse().read()
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    command = ["curl", "--silent", "--noproxy", "*", f"{url}/v1/chat/completions", "--data", "@-"]
    done = subprocess.run(command, input=json.dumps(EDIT), capture_output=True, text=True)
    assert done.returncode == 18 and "base model" in done.stdout


def test_minuet(url):
    assert "8012/v1/completions" in (EDITORS / "neovim/minuet.lua").read_text()
    head = "# language: python\n# indentation: use 4 spaces for a tab\n"
    body = {"prompt": head + PREFIX, "suffix": SUFFIX, "model": "geex", "stream": True}
    assert "".join(e["choices"][0]["text"] for e in events(url, "/v1/completions", body)) == "name"


def test_zed(url):
    settings = json.loads((EDITORS / "zed/settings.json").read_text())["edit_predictions"]
    chosen = settings[settings["provider"]]
    assert chosen["prompt_format"] == "star_coder"
    body = {
        "model": chosen["model"],
        "prompt": f"<fim_prefix>{PREFIX}<fim_suffix>{SUFFIX}<fim_middle>",
        "max_tokens": chosen["max_output_tokens"],
        "stop": ["<|endoftext|>", "<fim_prefix>", "<fim_middle>", "<fim_suffix>"],
    }
    reply = post(url, urlsplit(chosen["api_url"]).path, body)
    assert reply["choices"][0]["text"] == "name" and isinstance(reply["id"], str)


def test_sublime_text(url):
    settings = json.loads((EDITORS / "sublime/AhuAIComplete.sublime-settings").read_text())
    chosen = settings["providers"][settings["provider"]]
    body = {name: chosen[name] for name in ("model", "max_tokens", "temperature")} | {
        "prompt": PREFIX, "suffix": SUFFIX, "stream": False,
        "stop": ["\n\n\n", "<|endoftext|>", "<|fim_prefix|>", "<|file_separator|>"],
    }  # fmt: skip
    reply = post(url, f"{urlsplit(chosen['base_url']).path}/completions", body)
    assert reply["choices"][0]["text"] == "name"


def test_xcode(url):
    body = {"model": "geex", "prompt": PREFIX, "suffix": SUFFIX, "stream": True}
    chunks = events(url, "/v1/fim/completions", body | {"temperature": 0.2, "max_tokens": 200})
    *earlier, last = (chunk["choices"][0] for chunk in chunks)  # it stops at a finish reason
    assert "".join(choice["delta"]["content"] for choice in earlier) == "name"
    assert (last["finish_reason"], last["delta"]["content"]) == ("stop", "")


def test_llama_vscode(url):
    body = {"input_prefix": ABOVE, "prompt": LINE, "input_suffix": SUFFIX, "n_cmpl": 3, "lora": []}
    best, *others = post(url, "/infill", body | {"top_k": 40, "top_p": 0.99, "n_predict": 128})
    assert best["content"] == "name" and best["generation_settings"]["n_ctx"] and len(others) == 2


def test_continue_proxyai_and_twinny(url):
    marked = {"prompt": f"<|fim_prefix|>{PREFIX}<|fim_suffix|>{SUFFIX}<|fim_middle|>"}
    sampling = {"temperature": 0.1, "top_k": 40, "top_p": 0.9, "min_p": 0.05, "repeat_penalty": 1.1}
    pieces = events(url, "/completion", marked | sampling | {"n_predict": 128, "stream": True})
    assert "".join(piece["content"] for piece in pieces) == "name"
    options = {"keep_alive": "5m", "options": {"temperature": 0.2, "num_predict": 512}}
    lines = events(url, "/api/generate", marked | options | {"model": "geex", "stream": True})
    assert "".join(line["response"] for line in lines) == "name"
