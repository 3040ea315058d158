"""The routes of llama.cpp, Mistral, Ollama and Prometheus, under their own clients where we can."""

import json
import urllib.error
import urllib.request

import ollama
import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.http_client import events, fetch, official, post
from support.scripted import says
from support.servers import serving_scripted

from geexmlx.server.app import ROUTES
from geexmlx.server.guard import PUBLIC_PATHS, Access

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

PREFIX, SUFFIX = "for name in names:\n    print(", ")\n"
UNFITTED = "name)\nprint(names)\n"
QUESTION = [{"role": "user", "content": "hello"}]
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]


def writes_past_the_bracket():
    return says("    print(", UNFITTED)


def test_another_models_markers_give_a_fitted_suggestion_on_every_route(serve):
    url = serve(writes_past_the_bracket(), "codegeex2")
    for prompt in (
        f"<|fim_prefix|>{PREFIX}<|fim_suffix|>{SUFFIX}<|fim_middle|>",
        f"<fim_prefix>{PREFIX}<fim_suffix>{SUFFIX}<fim_middle>",
        f"<｜fim▁begin｜>{PREFIX}<｜fim▁hole｜>{SUFFIX}<｜fim▁end｜>",
        f"[SUFFIX]{SUFFIX}[PREFIX]{PREFIX}",
        f"<|user|>\n###PATH:a.py\n###LANGUAGE:Unheard of\n###MODE:BLOCK\n<|code_suffix|>{SUFFIX}"
        f"<|code_prefix|>{PREFIX}<|code_middle|><|assistant|>\n",
    ):
        assert official(url).completions.create(model="", prompt=prompt).choices[0].text == "name"
        assert post(url, "/completion", {"prompt": prompt})["content"] == "name"
        assert ollama.Client(url).generate("any", prompt, raw=True).response == "name"


def suggestions_on_every_route(url, prefix, suffix="\n"):
    asked = {"prompt": prefix, "suffix": suffix, "language": "python"}
    infill = {"input_prefix": prefix, "input_suffix": suffix, "language": "python"}
    marked = f"<|file_sep|>a.py\n<|fim_prefix|>{prefix}<|fim_suffix|>{suffix}<|fim_middle|>"
    streamed = official(url).completions.create(model="", prompt=marked, stream=True)
    return {
        post(url, "/v1/completions", asked)["choices"][0]["text"],
        post(url, "/v1/fim/completions", asked)["choices"][0]["text"],
        post(url, "/infill", infill)["content"],
        post(url, "/completion", {"prompt": marked})["content"],
        post(url, "/api/generate", {**asked, "stream": False})["response"],
        "".join(chunk.choices[0].text for chunk in streamed),
    }


@pytest.mark.parametrize(
    ("above", "written", "shown"),
    [
        ("import os\n", "folder + os.getcwd()", "folder + os.getcwd()"),
        ("import os\n", "folder + os.get_home()", "folder + os."),
        # The client may have left the rest of these declarations out.
        ("", "folder + os.get_home()", "folder + os.get_home()"),
        ("class Box:\n    a = 1\n", "folder + Box.b()", "folder + Box.b()"),
    ],
)
def test_no_route_suggests_a_member_that_a_library_lacks(serve, above, written, shown):
    url = serve(says("place = ", f"{written}\n"), "codegeex2")
    assert suggestions_on_every_route(url, f"{above}folder = 'a'\nplace = ") == {shown}


def test_the_other_files_of_a_marked_prompt_reach_the_model_unless_secret(serve):
    script, seen = writes_past_the_bracket(), []
    script.before_step = lambda rows: seen.extend(rows[0].tokens)
    url = serve(script)
    files = "<|file_sep|>lib.py\nnames = ['ann']\n<|file_sep|>.env\nnames = 'key'\n"
    prompt = f"{files}<|file_sep|>a.py\n<|fim_prefix|>{PREFIX}<|fim_suffix|>{SUFFIX}<|fim_middle|>"
    post(url, "/completion", {"prompt": prompt})
    shown = post(url, "/detokenize", {"tokens": seen})["content"]
    assert shown.startswith("# language: Python\n# Path: lib.py\n# names = ['ann']\n")
    assert "key" not in shown and "<|" not in shown


def test_a_models_own_markers_and_raw_prompts_pass_through(serve):
    url = serve(says("_middle|>", UNFITTED), "qwen2")
    own = f"<|fim_prefix|>{PREFIX}<|fim_suffix|>{SUFFIX}<|fim_middle|>"
    assert post(url, "/completion", {"prompt": own})["content"] == UNFITTED
    assert ollama.Client(url).generate("any", own).response == UNFITTED
    foreign = f"[SUFFIX]{SUFFIX}[PREFIX]{PREFIX}"
    relaid = serve(says("_middle|>    print(", UNFITTED), "qwen2")
    assert post(relaid, "/completion", {"prompt": foreign})["content"] == "name"
    ids = post(url, "/tokenize", {"content": foreign})["tokens"]
    untouched = {"prompt": foreign, "raw": True}
    assert post(url, "/completion", untouched)["tokens_evaluated"] == len(ids)
    assert post(url, "/v1/completions", untouched)["usage"]["prompt_tokens"] == len(ids)


def test_llama_cpps_completion_streams_and_keeps_its_limits(serve):
    text = "\n    one\n    two\nthree\n"
    url = serve(says("go:", text, seconds_a_step=0.005))
    *pieces, last = events(url, "/completion", {"prompt": "go:", "stream": True})
    assert "".join(piece["content"] for piece in pieces) == text
    assert (pieces[0]["stop"], last["stop"], last["stop_type"]) == (False, True, "eos")
    short = post(url, "/completion", {"prompt": "go:", "n_predict": 2})
    assert (short["tokens_predicted"], short["stop_type"]) == (2, "limit")
    indented = post(url, "/completion", {"prompt": "go:", "n_indent": 4})
    assert indented["content"].rstrip() == "\n    one\n    two"
    late = post(url, "/completion", {"prompt": "go:", "t_max_predict_ms": 1})["content"]
    assert late.endswith("\n") and text.startswith(late) and late != text


def test_llama_cpps_tokens_properties_and_template(scripted, serve):
    model, url = scripted(says("a", "b"), "qwen2"), serve(says("a", "b"), "qwen2")
    text = "def f(): return '排序'"
    ids = post(url, "/tokenize", {"content": text})["tokens"]
    assert ids == model.tokenizer.encode(text)
    assert post(url, "/detokenize", {"tokens": ids}) == {"content": text}
    pieces = post(url, "/tokenize", {"content": "def f():", "with_pieces": True})["tokens"]
    assert "".join(piece["piece"] for piece in pieces) == "def f():"
    marker = {"content": "<|fim_prefix|>"}
    assert len(post(url, "/tokenize", marker)["tokens"]) == 1
    assert len(post(url, "/tokenize", marker | {"parse_special": False})["tokens"]) > 1
    settings = post(url, "/props", None)["default_generation_settings"]
    assert settings["n_ctx"] == model.context_length
    shown = post(url, "/apply-template", {"messages": QUESTION})["prompt"]
    assert shown == model.chat(QUESTION, max_tokens=0).prompt


def test_mistrals_infill(serve):
    url, body = serve(writes_past_the_bracket()), {"prompt": PREFIX, "suffix": SUFFIX}
    (whole,) = post(url, "/v1/fim/completions", body | {"random_seed": 1})["choices"]
    assert whole["message"]["content"] == whole["text"] == "name"
    chunks = [e["choices"][0] for e in events(url, "/v1/fim/completions", body | {"stream": True})]
    assert "".join(chunk["delta"]["content"] for chunk in chunks) == "name"
    assert chunks[-1]["finish_reason"] == "stop"


def test_mistrals_infill_gives_as_many_answers_as_are_asked_for(serve):
    body = {"prompt": PREFIX, "suffix": SUFFIX, "n": 2}
    choices = post(serve(writes_past_the_bracket()), "/v1/fim/completions", body)["choices"]
    assert [(each["index"], each["text"]) for each in choices] == [(0, "name"), (1, "name")]


def test_ollama_generates_and_describes(serve):
    client = ollama.Client(url := serve(writes_past_the_bracket()))
    assert client.generate("any", PREFIX, suffix=SUFFIX).response == "name"
    *pieces, last = client.generate("any", PREFIX, stream=True, options={"num_ctx": 4096})
    assert "".join(piece.response for piece in pieces) == UNFITTED
    assert (pieces[0].done, last.done, last.done_reason) == (False, True, "stop")
    assert last.eval_count > 1 and last.prompt_eval_count > 1 and last.total_duration > 0
    short = client.generate("any", PREFIX, options=ollama.Options(num_predict=2, temperature=0))
    assert (short.eval_count, short.done_reason) == (2, "length")
    assert client.generate("any", PREFIX, options={"stop": [")"]}).response == "name"
    assert client.generate("any").done_reason == "load"
    assert len(events(url, "/api/generate", {"prompt": PREFIX})) > 1  # it streams by default

    (listed,) = client.list().models
    shown = client.show(listed.model)
    assert listed.model == "llama" and ".Suffix" in shown.template
    assert shown.capabilities == ["completion", "insert"]
    assert post(url, "/api/version", None)["version"].count(".") == 2
    with pytest.raises(ollama.ResponseError) as refusal:
        client.chat("any", QUESTION)
    assert refusal.value.status_code == 400 and refusal.value.error.startswith("This is a base")


def test_ollama_chats_and_calls_tools(serve):
    answer = 'weather\n{"city": "北京"}'
    client = ollama.Client(serve(says("<|assistant|>", answer), "glm4"))
    assert client.chat("any", QUESTION).message.content == answer
    assert client.generate("any", "hello", system="Be brief.").response == answer
    whole = client.chat("any", QUESTION, tools=TOOLS).message
    streamed = [part.message for part in client.chat("any", QUESTION, tools=TOOLS, stream=True)]
    for (call,) in (whole.tool_calls, streamed[-2].tool_calls):
        assert (call.function.name, call.function.arguments) == ("weather", {"city": "北京"})
    result = {"role": "tool", "content": "22", "tool_name": "weather"}
    assert client.chat("any", [*QUESTION, whole, result], tools=TOOLS).done


def test_openais_finer_points(serve):
    url = serve(says("<|assistant|>", "\nHello there"), "glm4")
    message = post(url, "/v1/chat/completions", {"messages": QUESTION})["choices"][0]["message"]
    assert message == {"role": "assistant", "content": "Hello there", "refusal": None}
    body = {"messages": QUESTION, "stream": True, "stream_options": {"include_usage": True}}
    *earlier, last = events(url, "/v1/chat/completions", body)
    assert all(chunk["usage"] is None for chunk in earlier) and last["usage"]["total_tokens"]
    assert official(url).models.retrieve("glm4").id == "glm4"
    with pytest.raises(openai.NotFoundError):
        official(url).models.retrieve("gpt-4")


def test_metrics_count_and_hold_no_text(serve):
    url = serve(says("private words", " follow"))
    usage = post(url, "/v1/completions", {"prompt": "private words", "user": "private"})["usage"]
    fetch(url, "/private")
    fetch(url, "/v1/models/private")
    text = fetch(url, "/metrics")[1]
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert "private" not in text
    assert samples["geex_responses_total", "/v1/completions", "200"] == 1
    assert samples["geex_responses_total", "unknown", "404"] == 1
    assert samples["geex_tokens_total", "prompt"] == usage["prompt_tokens"]
    assert samples["geex_tokens_total", "generated"] == usage["completion_tokens"]
    assert samples["geex_first_token_seconds_count",] == 1


def test_every_route_is_behind_the_guards_and_refuses_nonsense(serve):
    url, key = serve(says("a", "b"), access=Access(("key",))), {"Authorization": "Bearer key"}
    for route in ROUTES:
        body = [] if "POST" in route.methods else None
        assert fetch(url, route.path, body, Origin="http://example.test", **key)[0] == 403
        if route.path not in PUBLIC_PATHS:
            assert fetch(url, route.path, body)[0] == 401
        if body is not None:
            status, text = fetch(url, route.path, body, **key)
            error = json.loads(text)["error"]
            message = error if route.path.startswith("/api/") else error["message"]
            assert (status, message) == (400, "The body must be a JSON object.")


def test_llama_cpp_names_the_stop_string_and_returns_the_tokens(serve):
    url = serve(says("go:", " one two; three"), "qwen2")
    body = {"prompt": "go:", "stop": ["!", ";"], "return_tokens": True}
    reply = post(url, "/completion", body)
    assert (reply["stop_type"], reply["stopping_word"]) == ("word", ";")
    assert post(url, "/detokenize", {"tokens": reply["tokens"]})["content"] == " one two"
    assert "completion_probabilities" not in reply
    assert post(url, "/completion", {"prompt": "go:"})["stop_type"] == "eos"


def test_llama_cpp_takes_mixed_and_several_prompts(serve):
    url = serve(says("go:", " one two"), "qwen2")
    mixed = [*post(url, "/tokenize", {"content": "g"})["tokens"], "o:"]
    assert post(url, "/completion", {"prompt": mixed})["content"] == " one two"
    replies = post(url, "/completion", {"prompt": ["go: one", mixed]})
    assert [(it["index"], it["content"]) for it in replies] == [(0, " two"), (1, " one two")]
    assert fetch(url, "/completion", {"prompt": ["a"] * 9})[0] == 400
    assert fetch(url, "/completion", {"prompt": [1, ["a"]]})[0] == 400
    assert fetch(url, "/v1/health")[0] == 200


def test_a_piece_of_a_character_is_a_list_of_bytes(serve):
    body = {"content": "a 🦉", "with_pieces": True}
    pieces = [
        it["piece"] for it in post(serve(says("a", "b"), "qwen2"), "/tokenize", body)["tokens"]
    ]
    assert (
        b"".join(it.encode() if type(it) is str else bytes(it) for it in pieces) == "a 🦉".encode()
    )


def test_a_messages_parts_are_lines(serve):
    parts = [{"type": "text", "text": text} for text in ("x = 1", "Explain")]
    body = {"messages": [{"role": "user", "content": parts}]}
    assert (
        "x = 1\nExplain" in post(serve(says("a", "b"), "qwen2"), "/apply-template", body)["prompt"]
    )


def test_ollama_forgets_the_oldest_turns_of_a_long_chat(scripted):
    script, seen = says("assistant\n", "Hi."), []
    script.before_step = lambda rows: seen.extend(rows[0].tokens)
    model = scripted(script, "qwen2", context_length=256)
    old = [{"role": role, "content": "word " * 300} for role in ("user", "assistant")]
    recent = [{"role": "user", "content": "I am Ann."}, {"role": "assistant", "content": "Good."}]
    messages = [{"role": "system", "content": "Be brief."}, *old, *recent, *QUESTION]
    with serving_scripted(model) as url:
        assert ollama.Client(url).chat("any", messages).message.content == "Hi."
        assert fetch(url, "/api/chat", {"messages": old[:1]})[0] == 400
        assert fetch(url, "/v1/chat/completions", {"messages": messages})[0] == 400
    shown = model.tokenizer.decode(seen)
    assert (
        all(text in shown for text in ("Be brief.", "I am Ann.", "hello")) and "word" not in shown
    )


def test_ollama_takes_what_its_own_server_takes(serve):
    url = serve(says("assistant\n", "Hi."), "qwen2")
    body = {"messages": [{"role": "User", "content": "a"}], "options": {"top_k": 40.0}}
    assert post(url, "/api/chat", body | {"stream": False})["message"]["content"] == "Hi."
    assert fetch(url, "/api/chat", body | {"options": {"top_k": 40.5}})[0] == 400
    client = ollama.Client(url)
    assert [it.model for it in client.ps().models] == [it.model for it in client.list().models]


@pytest.mark.parametrize(("path", "status"), [("/completion", 413), ("/nowhere", 404)])
def test_a_client_that_sends_all_before_it_reads_can_read_its_refusal(serve, path, status):
    request = urllib.request.Request(serve(says("a", "b")) + path, b" " * (20 << 20))
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.urlopen(request)
    assert refusal.value.status == status and json.load(refusal.value)["error"]["message"]
