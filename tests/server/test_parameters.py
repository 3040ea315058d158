"""Penalties, log-probabilities, schemas and forced tools, in each protocol, on random weights."""

import json
from typing import Literal

import numpy as np
import ollama
import openai
import pydantic
import pytest
from support.http_client import events, fetch, official, post
from support.scripted import says
from support.servers import serving_scripted

import geexmlx

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

PROMPT = "def wrap(text):"
QUESTION = [{"role": "user", "content": "hello"}]


class Place(pydantic.BaseModel):
    city: Literal["Oslo", "北京"]


class Forecast(pydantic.BaseModel):
    place: Place
    is_wet: bool


@pytest.fixture(scope="module")
def model(converted):
    with geexmlx.load(converted("qwen2"), backend="cpu") as loaded:
        yield loaded


@pytest.fixture(scope="module")
def url(model):
    with serving_scripted(model) as address:
        yield address


def texts(url, fields):
    """The same bare prompt through the three protocols."""
    body = {"prompt": PROMPT, "max_tokens": 24, **fields}
    options = {"num_predict": 24, **fields}
    return {
        post(url, "/v1/completions", body)["choices"][0]["text"],
        post(url, "/completion", body)["content"],
        ollama.Client(url).generate("any", PROMPT, raw=True, options=options).response,
    }


@pytest.mark.parametrize(
    ("fields", "keywords"),
    [
        ({"presence_penalty": -2}, None),
        ({"frequency_penalty": -1.5}, None),
        ({"repeat_penalty": 0.1}, {"repetition_penalty": 0.1}),
        ({"logit_bias": {"70": 100}}, None),
        ({"logit_bias": [[70, 100], [71, False]]}, {"logit_bias": {70: 100}}),
    ],
    ids=str,
)
def test_penalties_and_biases_reach_the_model(url, model, fields, keywords):
    plain = model.complete(PROMPT, raw=True, max_tokens=24).text
    steered = model.complete(PROMPT, raw=True, max_tokens=24, **(keywords or fields)).text
    assert texts(url, fields) == {steered} != {plain}


def test_min_p_of_one_makes_sampling_greedy(url):
    hot = {"temperature": 5, "seed": 1}
    assert texts(url, hot | {"min_p": 1}) == texts(url, {}) != texts(url, hot)


def test_logprobs_are_those_of_the_logits_in_every_shape(url, model):
    logits = model.logits(model.tokenizer.encode(PROMPT))[-1].astype(float)
    best = np.sort(logits - np.logaddexp.reduce(logits))[::-1][:2]
    create = official(url).completions.create
    columns = create(model="", prompt=PROMPT, max_tokens=3, logprobs=2).choices[0].logprobs
    assert columns.token_logprobs[0] == pytest.approx(best[0], abs=1e-3)
    assert columns.text_offset[:2] == [len(PROMPT), len(PROMPT + columns.tokens[0])]
    assert create(model="", prompt=PROMPT, max_tokens=3).choices[0].logprobs is None

    listed = post(url, "/completion", {"prompt": PROMPT, "n_probs": 2})["completion_probabilities"]
    generated = ollama.Client(url).generate("any", PROMPT, raw=True, logprobs=True, top_logprobs=2)
    for first in (listed[0], generated.logprobs[0].model_dump()):
        assert [top["logprob"] for top in first["top_logprobs"]] == pytest.approx(best, abs=1e-3)

    asked = {
        "model": "",
        "messages": QUESTION,
        "max_tokens": 4,
        "logprobs": True,
        "top_logprobs": 3,
    }
    whole = official(url).chat.completions.create(**asked).choices[0].logprobs.content
    *_, last = official(url).chat.completions.create(**asked, stream=True)
    assert whole == last.choices[0].logprobs.content and len(whole[0].top_logprobs) == 3


def test_no_tokens_only_warm_the_cache(url):
    messages = [{"role": "user", "content": "a question that is asked only here " * 20}]
    warming = post(url, "/v1/chat/completions", {"messages": messages, "n_predict": 0})
    assert warming["usage"]["completion_tokens"] == 0
    usage = post(url, "/v1/chat/completions", {"messages": messages, "n_predict": 1})["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] >= usage["prompt_tokens"] - 1


def test_n_cmpl_gives_a_list(url, serve):
    body = {"prompt": PROMPT, "n_predict": 8, "temperature": 5, "seed": 1, "n_cmpl": 3}
    contents = [reply["content"] for reply in post(url, "/completion", body)]
    streamed = ["", "", ""]
    for piece in events(url, "/completion", body | {"stream": True}):
        streamed[piece["index"]] += piece["content"]
    assert streamed == contents and len(set(contents)) == 3
    body = {"input_prefix": "x = ", "input_suffix": "\n", "n_cmpl": 3}
    replies = post(serve(says("x = ", "[1]\n")), "/infill", body)
    assert [reply["index"] for reply in replies] == [0, 1, 2] and replies[0]["content"] == "[1]"


def test_a_schema_holds_even_random_weights(url):
    chat, schema = official(url).chat.completions, Forecast.model_json_schema()
    parsed = chat.parse(model="", messages=QUESTION, response_format=Forecast)
    assert isinstance(parsed.choices[0].message.parsed, Forecast)
    closed = openai.pydantic_function_tool(Forecast)["function"]["parameters"]
    body = {"prompt": PROMPT, "json_schema": closed, "temperature": 2, "seed": 1}
    Forecast.model_validate_json(post(url, "/completion", body)["content"])
    Forecast.model_validate_json(
        ollama.Client(url).chat("any", QUESTION, format=closed).message.content
    )
    status, text = fetch(url, "/api/chat", {"messages": QUESTION, "format": schema | {"type": "x"}})
    assert status == 400 and "cannot be followed" in text


def test_json_mode_overrules_a_model_that_prefers_prose(serve):
    url = serve(says("assistant\n", "Sure, here it is.", '{"k": 1}'), "qwen2")
    create = official(url).chat.completions.create
    assert create(model="", messages=QUESTION).choices[0].message.content.startswith("Sure")
    reply = create(model="", messages=QUESTION, response_format={"type": "json_object"})
    assert reply.choices[0].message.content == '{"k": 1}'
    assert ollama.Client(url).generate("any", "hello", format="json").response == '{"k": 1}'


@pytest.mark.parametrize("family", ["qwen2", "glm4", "chatglm3", "chatglm2"])
def test_a_forced_call_fits_its_tools_schema(converted, family):
    tools = [openai.pydantic_function_tool(shape) for shape in (Forecast, Place)]
    tools.append({"type": "function", "function": {"name": "time"}})
    shapes = {"Forecast": Forecast, "Place": Place, "time": pydantic.create_model("Nothing")}
    with geexmlx.load(converted(family), backend="cpu") as model, serving_scripted(model) as url:
        for name in (None, "Forecast", "time"):
            forced = {"type": "function", "function": {"name": name}} if name else "required"
            (choice,) = (
                official(url)
                .chat.completions.create(
                    model="", messages=QUESTION, tools=tools, tool_choice=forced
                )
                .choices
            )
            (call,) = choice.message.tool_calls
            assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
            assert name in (None, call.function.name)
            shapes[call.function.name].model_validate_json(call.function.arguments)


def test_a_model_whose_template_has_no_tools_still_calls_them(serve):
    call = json.dumps({"name": "Place", "arguments": {"city": "Oslo"}})
    url = serve(says("assistant\n", f"<tool_call>\n{call}\n</tool_call>"), "qwen2")
    asked = {"model": "", "messages": QUESTION, "tools": [openai.pydantic_function_tool(Place)]}
    with official(url).chat.completions.stream(**asked) as stream:
        (found,) = stream.get_final_completion().choices[0].message.tool_calls
    assert found.function.parsed_arguments == Place(city="Oslo")
    with pytest.raises(openai.BadRequestError, match="names no tool"):
        official(url).chat.completions.create(**asked, tool_choice={"function": {"name": "x"}})
