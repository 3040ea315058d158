"""The assistant's next turn: its prompt, the schema that it must follow, and its reader."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from geexmlx.api.requests import Chat
from geexmlx.errors import RequestError
from geexmlx.prompts.chat.calls import MarkedReply, arguments_schema, calls_schema
from geexmlx.prompts.chat.conventions import USUAL_MARKER, Convention
from geexmlx.prompts.chat.formats import ChatFormat
from geexmlx.prompts.chat.messages import read_messages
from geexmlx.prompts.chat.tools import Reply
from geexmlx.prompts.parts import Parts

Schema = Mapping[str, Any]


@dataclass(frozen=True)
class Turn:
    parts: Parts
    reply: Reply | MarkedReply
    json_schema: Schema | None
    markers: tuple[str, ...] = ()
    """`reply` must see these, even where they are control tokens."""


def next_turn(request: Chat, chat_format: ChatFormat, json_schema: Schema | None) -> Turn:
    conversation = read_messages(request.messages, request.tools, chat_format.style)
    parts = chat_format.prompt(conversation)
    described = [tool["function"] for message in conversation for tool in message.get("tools", ())]
    functions = {function["name"]: function for function in described}
    if request.must_call and not functions:
        raise RequestError("tool_choice names no tool that is in `tools`. Add it there.")
    is_glm = chat_format.style.tool_calls is not None
    if not functions or (is_glm and not request.must_call and json_schema is None):
        return Turn(parts, Reply(functions), json_schema)

    if request.must_call and is_glm and len(functions) == 1:
        # The prompt writes the line with the name, so only the arguments are left.
        opening = f"{described[0]['name']}\n"
        reply = MarkedReply(functions, (), opening)
        return Turn([*parts, opening], reply, arguments_schema(described[0]))

    convention = Convention(opening="") if is_glm else chat_format.convention or Convention()
    markers = (convention.marker, USUAL_MARKER)
    if request.must_call:
        parts += chat_format.with_controls(convention.opening)
        json_schema = calls_schema(functions, convention.arguments_key)
    elif json_schema is not None:
        json_schema = calls_schema(functions, convention.arguments_key, or_else=json_schema)
    return Turn(parts, MarkedReply(functions, markers), json_schema, markers)
