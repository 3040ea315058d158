import inspect
import shutil
import textwrap

import pytest
import sentencepiece
import tokenizers
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import checkpoints, reference

from geexmlx.convert.families.vocabulary import read_vocabulary
from geexmlx.library.install import open_model
from geexmlx.prompts.chat.formats import ChatFormat
from geexmlx.prompts.chat.messages import read_messages
from geexmlx.prompts.chat.styles import CHAT_STYLES
from geexmlx.prompts.cursor.infill import PromptContent, infill_format
from geexmlx.prompts.language.lookup import language_named
from geexmlx.prompts.parts import Control
from geexmlx.store.families import FAMILIES
from geexmlx.store.fields import Fields
from geexmlx.tokenizer import TextStream, load_tokenizer
from geexmlx.tokenizer.growing import PieceEncoder

CASES = {
    "tokenizers/codegeex2-6b": "codegeex2", "tokenizers/chatglm2-6b": "chatglm2",
    "tokenizers/chatglm3-6b": "chatglm3", "tokenizers/chatglm-6b": "chatglm1",
    "tokenizers/glm-4-9b-chat": "glm4", "checkpoints/codegeex2": "codegeex2",
    "checkpoints/chatglm2-32k": "chatglm2", "checkpoints/chatglm3": "chatglm3",
    "checkpoints/chatglm1": "chatglm1", "checkpoints/glm4": "glm4",
    "checkpoints/codegeex4": "codegeex4",
}  # fmt: skip


def install(source, family, folder):
    vocabulary = read_vocabulary(source, Fields({}, "config.json"), family)
    for name, content in vocabulary.files.items():
        (folder / name).write_bytes(content)
    return load_tokenizer(folder, vocabulary.traits.control_tokens), vocabulary.traits


def encode(tokenizer, parts):
    controls = tokenizer.control_tokens
    return [
        t for p in parts for t in ([controls[p]] if isinstance(p, Control) else tokenizer.encode(p))
    ]


def tokenizer_of(folder):
    return load_tokenizer(folder, open_model(folder).traits.control_tokens)


@pytest.mark.parametrize(("place", "family"), CASES.items())
def test_the_publishers_cases(tmp_path, place, family):
    cases = reference.read_json(place, "cases.json")
    tokenizer, traits = install(reference.shared("reference", place), family, tmp_path)
    for case in cases["cases"]:
        assert tokenizer.encode(case["text"]) == case["ids"]
        assert [*traits.prefix_ids, *case["ids"], *traits.suffix_ids] == case["prompt_ids"]
        assert tokenizer.decode(case["ids"]) == case["decoded"]

    template = reference.read_json(place, "tokenizer_config.json").get("chat_template")
    chat = ChatFormat(CHAT_STYLES[FAMILIES[family].chat], list(traits.control_tokens), template)
    for case in cases.get("chat", []):
        ids = encode(tokenizer, chat.prompt(read_messages(case["messages"], None, chat.style)))
        ids = ids if chat.has_own_prefix else [*traits.prefix_ids, *ids, *traits.suffix_ids]
        is_marker_case = case["name"] == "special_string_in_content" and "ids_first_release" in case
        assert ids == case["ids_first_release" if is_marker_case else "ids"], case["name"]

    for case in cases.get("infill", []):
        others = [(other["path"], other["code"]) for other in case["references"]]
        language = language_named(case["language"])
        document = PromptContent(case["prefix"], case["suffix"], language, case["path"], others)
        parts = infill_format(traits.control_tokens)(document)
        # We always ask for a block, so that the mode never changes the prompt's start.
        parts = [type(part)(part.replace("MODE:BLOCK", f"MODE:{case['mode']}")) for part in parts]
        assert [*traits.prefix_ids, *encode(tokenizer, parts)] == case["ids"]


def test_chatglm1s_first_tokenizer_file_gains_the_later_pieces(tmp_path):
    from sentencepiece import sentencepiece_model_pb2

    model = sentencepiece_model_pb2.ModelProto()
    model.ParseFromString(
        reference.shared("reference", "tokenizers/chatglm-6b/ice_text.model").read_bytes()
    )
    del model.pieces[130_000:]
    model.trainer_spec.byte_fallback = False
    (tmp_path / "ice_text.model").write_bytes(model.SerializeToString())
    tokenizer, traits = install(tmp_path, "chatglm1", tmp_path)
    assert traits.suffix_ids == (130001, 130004)
    for case in reference.read_json("tokenizers/chatglm-6b", "cases.json")["cases"]:
        assert tokenizer.encode(case["text"]) == case["ids"]


TEXT = st.text(st.sampled_from(" \n\t\rabint排序🙂é<|>_"), max_size=40)


@pytest.mark.parametrize("family", ["codegeex2", "chatglm2", "glm4", "qwen2"])
def test_decoding_and_streaming_undo_encoding(converted, family):
    tokenizer = tokenizer_of(converted(family))

    @given(TEXT)
    def check(text):
        ids, stream = tokenizer.encode(text), TextStream(tokenizer, starts_text=True)
        assert tokenizer.decode([*ids, 899, 10**6]) == text
        assert "".join(map(stream.add, ids)) == text

    check()


def test_the_libraries_give_the_same_ids(generated, converted):
    text = "def wrap(text):\n\treturn  '排序'\n"
    pieces = sentencepiece.SentencePieceProcessor(str(generated("codegeex2") / "tokenizer.model"))
    assert tokenizer_of(converted("codegeex2")).encode(text) == pieces.encode(text)
    bpe = tokenizers.Tokenizer.from_file(str(generated("llama") / "tokenizer.json"))
    assert tokenizer_of(converted("llama")).encode(text) == bpe.encode(text).ids


def test_a_continuation_keeps_its_leading_space(converted):
    tokenizer = tokenizer_of(converted("chatglm2"))
    assert "".join(map(TextStream(tokenizer).add, tokenizer.encode("text"))) == " text"


@pytest.mark.parametrize("family", ["chatglm3", "chatglm1", "glm4", "codegeex4", "qwen2"])
def test_text_never_becomes_a_control_token(converted, family):
    tokenizer = tokenizer_of(converted(family))
    ids = tokenizer.encode(" ".join(tokenizer.control_tokens) + "\ud800")
    assert not set(ids) & set(tokenizer.control_tokens.values())


@pytest.mark.parametrize(
    ("family", "name"), [("codegeex2", "tokenizer.model"), ("llama", "tokenizer.json")]
)
def test_a_damaged_tokenizer_is_named(converted, tmp_path, family, name):
    from geexmlx import ModelError

    shutil.copytree(converted(family), tmp_path / "model")
    (tmp_path / "model" / name).write_text("{}")
    with pytest.raises(ModelError, match=f"{name} is damaged"):
        tokenizer_of(tmp_path / "model")


CODE_WORDS = ("return", "self", "of the", "a b", "X", "import os")
LONG_TEXT = st.lists(
    st.sampled_from([" ", "  ", "\n", "\n    ", "\t", "'s", "12", "é", "排序", ".", *CODE_WORDS]),
    min_size=60,
    max_size=60,
).map(lambda pieces: "".join(pieces) * 50)


def assert_pieces_change_no_token(tokenizer):
    encoder = PieceEncoder(tokenizer)

    @settings(max_examples=25)
    @given(LONG_TEXT)
    @example(inspect.getsource(textwrap))
    def check(text):
        assert encoder.encode(text) == tokenizer.encode(text)

    check()


@pytest.mark.parametrize("family", checkpoints.FAMILIES)
def test_a_long_text_in_pieces_has_the_same_tokens(converted, family):
    assert_pieces_change_no_token(tokenizer_of(converted(family)))


@pytest.mark.parametrize("place", [each for each in CASES if each.startswith("tokenizers")])
def test_pieces_change_no_token_with_the_publishers_vocabularies(tmp_path, place):
    assert_pieces_change_no_token(
        install(reference.shared("reference", place), CASES[place], tmp_path)[0]
    )


def test_only_the_end_of_a_growing_text_is_encoded_again(trained, monkeypatch):
    tokenizer, text, sizes = tokenizer_of(trained("smollm2-135m")), inspect.getsource(textwrap), []
    assert_pieces_change_no_token(tokenizer)
    encode = tokenizer.encode
    monkeypatch.setattr(tokenizer, "encode", lambda each: sizes.append(len(each)) or encode(each))
    encoder = PieceEncoder(tokenizer)
    encoder.encode(text)
    sizes.clear()
    assert encoder.encode(f"{text}x") == encode(f"{text}x") and sum(sizes) < 1000
