"""A real server and model under the official client, and a scripted one under load."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from support.commands import geex, serving
from support.http_client import fetch, official, send
from support.scripted import says
from support.servers import serving_scripted
from support.waiting import eventually

import geexmlx
from geexmlx.api.options import read_options
from geexmlx.api.requests import Raw
from geexmlx.backends.protocol import MAX_ROWS
from geexmlx.client.server import ServerService
from geexmlx.server import admission
from geexmlx.server.guard import Access
from geexmlx.settings.values import DEFAULT_FLOOR

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

LOOP = "names = ['a', 'b']\nfor name in names:\n    pri"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
COUNTING = " ".join(map(str, range(700)))


@pytest.fixture(scope="module")
def url(trained):
    with serving(trained("smollm2-135m")) as (_, address):
        yield address


@pytest.fixture(scope="module")
def local(trained):
    with geexmlx.load(trained("smollm2-135m"), backend="cpu") as model:
        yield model


def test_completions_equal_the_local_models(url, local):
    client, expected = official(url), local.complete(LOOP, raw=True, max_tokens=12)
    whole = client.completions.create(model="../../anything", prompt=LOOP, max_tokens=12)
    assert (whole.choices[0].text, whole.choices[0].finish_reason) == (expected.text, "length")
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (
        expected.usage.prompt_tokens,
        12,
    )

    options = {"max_tokens": 12, "stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = client.completions.create(
        model="", prompt=local.tokenizer.encode(LOOP), **options
    )
    assert "".join(chunk.choices[0].text for chunk in chunks) == expected.text
    assert [c.choices[0].finish_reason for c in chunks[-2:]] == [None, "length"]
    assert last.usage.prompt_tokens_details.cached_tokens > 10

    fitted = client.completions.create(model="", prompt=f"{LOOP}nt(", suffix=")\n")
    assert fitted.choices[0].text == local.complete(f"{LOOP}nt(", suffix=")\n").text != ""
    several = client.completions.create(
        model="", prompt=["a", "b"], n=2, echo=True, temperature=1, max_tokens=6, seed=1
    )
    assert [c.text[0] for c in several.choices] == list("aabb") and len(
        {c.text for c in several.choices}
    ) == 4
    assert [model.id for model in client.models.list()] == ["smollm2-135m"]


def test_chat_streamed_or_not(url):
    create = official(url).chat.completions.create
    whole = create(model="", messages=QUESTION, max_tokens=20).choices[0].message
    deltas = [
        c.choices[0].delta for c in create(model="", messages=QUESTION, max_tokens=20, stream=True)
    ]
    assert "Paris" in whole.content == "".join(delta.content for delta in deltas)
    assert whole.role == deltas[0].role == "assistant"


def test_tool_calls_in_openais_shape(scripted):
    tools = [{"type": "function", "function": {"name": "weather", "parameters": {}}}]
    with serving_scripted(
        scripted(says("<|assistant|>", 'weather\n{"city": "北京"}'), "glm4")
    ) as url:
        chat = official(url).chat.completions
        choice = chat.create(model="", messages=QUESTION, tools=tools).choices[0]
        streamed = list(chat.create(model="", messages=QUESTION, tools=tools, stream=True))[
            -1
        ].choices[0]
        result = {"role": "tool", "tool_call_id": choice.message.tool_calls[0].id, "content": "22"}
        assert chat.create(
            model="", messages=[*QUESTION, choice.message, result], tools=tools
        ).choices
    for call in (choice.message.tool_calls[0], streamed.delta.tool_calls[0]):
        assert (call.function.name, json.loads(call.function.arguments)) == (
            "weather",
            {"city": "北京"},
        )
    assert choice.finish_reason == streamed.finish_reason == "tool_calls"


def test_markers_are_control_tokens_only_in_a_bare_prompt(scripted):
    with serving_scripted(scripted(says("<|fim_middle|>", "x"), "qwen2")) as url:
        create = official(url).completions.create
        assert (
            create(
                model="", prompt="<|fim_prefix|><|fim_suffix|><|fim_middle|>"
            ).usage.prompt_tokens
            == 3
        )
        assert create(model="", prompt="<|fim_prefix|>", suffix="").usage.prompt_tokens > 6


def test_llama_vims_warm_up_and_request(url):
    extra = [
        {
            "text": "def shout(name):\n    return name.upper()\n",
            "time": [1, 2],
            "filename": "util.py",
        }
    ]
    common = {
        "input_extra": extra,
        "stream": False,
        "cache_prompt": True,
        "id_slot": 0,
        "model": "",
    }
    warm_up = common | {
        "input_prefix": "", "input_suffix": "", "prompt": "", "n_predict": 0, "temperature": 0.0,
        "samplers": [], "t_max_prompt_ms": 1, "t_max_predict_ms": 1, "response_fields": [""],
    }  # fmt: skip
    assert fetch(url, "/infill", warm_up, Authorization="Bearer ") == (200, "{}")
    request = common | {
        "input_prefix": LOOP[:-7], "prompt": "    print(", "input_suffix": ")\n", "n_predict": 128,
        "n_indent": 4, "stop": [], "top_k": 40, "top_p": 0.9, "samplers": ["top_k", "top_p",
        "infill"],
        "t_max_prompt_ms": 500, "t_max_predict_ms": 250,
        "response_fields": ["content", "timings/cache_n", "timings/prompt_ms", "truncated"],
    }  # fmt: skip
    status, text = fetch(url, "/infill", request)
    reply = json.loads(text)
    assert (
        status == 200
        and text.startswith('{"content":"')
        and list(reply) == request["response_fields"]
    )
    assert "name" in reply["content"] and reply["content"].count("(") == reply["content"].count(")")
    assert reply["timings/cache_n"] > 15
    whole = json.loads(fetch(url, "/infill", request | {"response_fields": [], "n_cmpl": 3})[1])
    assert [each["generation_settings"]["n_ctx"] for each in whole] == [8192] * 3


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/v1/completions", {"prompt": "a b " * 9000}, 400, "too long"),
        ("/v1/completions", {"prompt": "a", "logprobs": 99}, 400, "logprobs"),
        ("/v1/completions", {"prompt": "a", "frequency_penalty": 5}, 400, "frequency_penalty"),
        ("/v1/completions", {"prompt": "a", "max_tokens": -1, "stream": True}, 400, "max_tokens"),
        ("/v1/completions", {"prompt": [10**9]}, 400, "token ids"),
        ("/v1/completions", {"prompt": 1}, 400, "prompt"),
        ("/v1/completions", b"{", 400, "JSON"),
        ("/v1/completions", b"[" * 100_000, 400, "JSON"),
        (
            "/v1/chat/completions",
            {"messages": QUESTION, "tool_choice": "required"},
            400,
            "tool_choice",
        ),
        (
            "/v1/chat/completions",
            {"messages": QUESTION, "response_format": {"type": "yaml"}},
            400,
            "response_format",
        ),
        ("/v1/chat/completions", {"messages": [{}]}, 400, "role"),
        ("/v1/chat/completions", {"messages": [{"role": "user", "text": "hi"}]}, 400, "content"),
        ("/v1/completions", {"prompt": [10**9], "suffix": ""}, 400, "token ids"),
        ("/v1/completions", {"prompt": "a", "stop": ["a"] * 65}, 400, "64 strings"),
        ("/v1/completions", {"prompt": "a", "stop_token_ids": [3]}, 400, "stop_token_ids"),
        ("/v1/completions", [], 400, "JSON object"),
        ("/infill", {}, 400, "input_prefix"),
        ("/geex/complete", {"prefix": "a", "context": ["/etc/passwd"]}, 400, "context"),
        ("/v1/completions", None, 405, "Method"),
        ("/nothing", None, 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_requests_get_openais_errors(url, path, body, status, message):
    got, text = fetch(url, path, body)
    assert got == status and message in json.loads(text)["error"]["message"]


@pytest.mark.parametrize("neighbours", [[], [{"filename": "a.py", "text": "x = 1\n"}]])
def test_infill_opens_a_block_without_a_language_or_with_the_wrong_guess(scripted, neighbours):
    prefix = "function f(xs) {\n  if"
    with serving_scripted(scripted(says(prefix, " (!xs) {\n    return;\n"))) as url:
        body = {"input_prefix": prefix, "input_suffix": "\n}\n", "input_extra": neighbours}
        reply = json.loads(fetch(url, "/infill", body)[1])
        body["input_prefix"] = "".join(f"f({n});\n" for n in range(3000)) + prefix
        assert json.loads(fetch(url, "/infill", body)[1])["truncated"]
    assert (reply["content"], reply["truncated"]) == (" (!xs) {", False)


@pytest.mark.parametrize("family", ["llama", "qwen2"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "above", ["import json\n", "import os\nimport json\n\nDB_PASSWORD = 'hunter2x9'\n"]
)
def test_a_hint_or_a_redaction_is_no_truncation(scripted, family, newline, above):
    prefix = f"{above}\ndef f(p):\n    a = 1\n".replace("\n", newline)
    body = {"input_prefix": prefix, "prompt": "    b = json.", "input_suffix": newline}
    with serving_scripted(scripted(says("json.", "loads(p)\n"), family)) as url:
        reply = json.loads(fetch(url, "/infill", body | {"language": "python"})[1])
    assert reply["truncated"] is False


def test_a_body_over_the_limit_is_refused_before_it_is_sent(url):
    assert fetch(url, "/infill", b"", **{"Content-Length": str(9 << 20)})[0] == 413


def test_foreign_hosts_and_origins_are_refused(url):
    assert fetch(url, "/health", Host="localhost:1", Origin="http://localhost:1")[0] == 200
    for headers in (
        {"Host": "example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "null"},
    ):
        assert fetch(url, "/health", **headers)[0] == 403


def test_other_addresses_need_a_key_and_the_key_is_checked(scripted):
    refused = geex("serve", "--host", "0.0.0.0")
    assert refused.returncode == 2 and "--api-key" in refused.stderr
    with serving_scripted(scripted(says("a", "b")), Access(("secret",))) as url:
        with pytest.raises(openai.AuthenticationError):
            official(url, "wrong").models.list()
        assert official(url, "secret").models.list().data and fetch(url, "/health")[0] == 200
        assert (
            ServerService(url, "secret").submit(Raw("a"), read_options({}, 9)).result().text == "b"
        )


def test_a_remote_model_gives_the_local_result(url, local, tmp_path):
    (tmp_path / "a.py").write_text(LOOP)
    (tmp_path / "b.py").write_text("names = []\n")
    where = {"path": tmp_path / "a.py", "context": [tmp_path / "b.py"]}
    expected = local.complete(LOOP, min_confidence=DEFAULT_FLOOR, **where)
    flags = ("--file", tmp_path / "a.py", "--context", tmp_path / "b.py", "--json")
    done = json.loads(geex("complete", "--server", url, *flags).stdout)
    assert (done["text"], done["prompt"], done["confidence"]) == (
        expected.text,
        expected.prompt,
        expected.confidence,
    )
    shown = geex("complete", "--server", url, *flags, "--show-prompt")
    assert json.loads(shown.stdout) == {"prompt": expected.prompt}
    written = geex("complete", "-l", "py", "add two numbers", "--max-tokens", 20, GEEX_SERVER=url)
    assert written.stdout == local.write("add two numbers", language="py", max_tokens=20).text


def load_of(url):
    health = json.loads(fetch(url, "/health")[1])
    return health["running"], health["waiting"]


def test_short_requests_pass_long_ones_the_queue_is_bounded_and_hang_ups_cancel(scripted):
    script = says("go:", COUNTING, seconds_a_step=0.02)
    with serving_scripted(scripted(script, drafting=False)) as url:
        long = {"prompt": "go:", "max_tokens": 3000}
        count = admission.IN_HAND_A_CLIENT
        held = [send(url, "/v1/completions", long | {"stream": n % 2 == 0}) for n in range(count)]
        assert eventually(lambda: load_of(url) == (MAX_ROWS, count - MAX_ROWS))
        refused = fetch(url, "/v1/completions", long)[0]
        short = (
            official(url).completions.create(model="", prompt="go:", max_tokens=3).choices[0].text
        )
        assert fetch(url, "/v1/completions", long | {"stop": ["\n", "3"], "user": "b"})[0] == 200
        for connection in held:
            connection.close()
        assert refused == 429 and short and COUNTING.startswith(short)
        assert eventually(lambda: load_of(url) == (0, 0)) and script.passes < 1500


def test_a_full_server_refuses_before_it_reads_a_prompt(scripted, monkeypatch):
    monkeypatch.setattr(admission, "IN_HAND", 2)
    model, encoded = scripted(says("go:", COUNTING, seconds_a_step=0.02)), []
    with serving_scripted(model) as url:
        long = {"prompt": "go:", "max_tokens": 3000}
        held = [send(url, "/v1/completions", long | {"user": name}) for name in "ab"]
        assert eventually(lambda: load_of(url) == (2, 0))
        monkeypatch.setattr(type(model.tokenizer), "encode", encoded.append)
        assert fetch(url, "/v1/completions", {"prompt": "a b " * 250_000})[0] == 429
        for connection in held:
            connection.close()
    assert not encoded


def test_a_huge_prompt_is_refused_after_little_of_it_is_tokenised(url, local, monkeypatch):
    huge, sizes, encode = "a b " * 250_000, [], type(local.tokenizer).encode
    monkeypatch.setattr(
        type(local.tokenizer),
        "encode",
        lambda own, text: sizes.append(len(text)) or encode(own, text),
    )
    for ask in (
        lambda: local.complete(huge, raw=True),
        lambda: local.write(huge, language="python"),
        lambda: local.chat([{"role": "user", "content": huge}]),
    ):
        sizes.clear()
        with pytest.raises(geexmlx.ContextError, match="too long"):
            ask()
        assert sum(sizes) < 30_000
    assert fetch(url, "/v1/completions", {"prompt": huge})[0] == 400


def test_sigterm_drains_and_nothing_was_logged(trained):
    with serving(trained("smollm2-135m")) as (process, url), ThreadPoolExecutor() as pool:
        reply = pool.submit(
            fetch, url, "/v1/completions", {"prompt": "secret 1 2 3 4 5 6", "max_tokens": 150}
        )
        assert eventually(lambda: load_of(url) == (1, 0))
        process.send_signal(signal.SIGTERM)
        assert reply.result()[0] == 200
        assert (process.wait(60), process.stderr.read()) == (0, "")


def half_sent(url):
    connection = send(url, "/v1/completions", b'{"prompt": ', **{"Content-Length": "99"})
    assert fetch(url, "/health")[0] == 200  # by now the server is waiting for the rest
    return connection


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_half_sent_body_does_not_hold_up_the_exit(converted, number):
    with serving(converted("llama")) as (process, url):
        connection = half_sent(url)
        process.send_signal(number)
        assert connection.getresponse().status == 408
        assert (process.wait(60), process.stderr.read()) == (0, "")


def test_a_body_that_stalls_is_given_up_on(serve, monkeypatch):
    monkeypatch.setattr("geexmlx.server.body_deadlines._PATIENCE_SECONDS", 0.05)
    reply = half_sent(serve(says("", ""))).getresponse()
    assert reply.status == 408 and b"Send it again" in reply.read()


def test_an_automatic_suggestion_is_cut_to_the_editors_floor(scripted):
    line = "ab + cd + ef + gh + ij + kl + mn + op"
    with serving_scripted(scripted(says("x = ", f"{line}\n", logprob=-0.05))) as url:

        def text(**body):
            reply = fetch(url, "/geex/complete", {"prefix": "x = ", "language": "py", **body})[1]
            return json.loads(reply.splitlines()[-1])["completion"]["text"]

        start = text(automatic=True)
        assert start and line.startswith(start) and start != line
        assert text() == text(automatic=True, min_confidence=0) == line
