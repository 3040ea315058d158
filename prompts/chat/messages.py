"""Checks messages and tools in OpenAI's shape, and puts them in the one shape that we use."""

from collections.abc import Mapping
from typing import Any

from geexmlx.errors import RequestError
from geexmlx.prompts.chat.styles import ChatStyle
from geexmlx.prompts.chat.tools import call_text

Message = dict[str, Any]

_ROLES = {
    "system": "system", "developer": "system", "user": "user", "assistant": "assistant",
    "tool": "observation", "function": "observation", "observation": "observation",
}  # fmt: skip


def read_messages(messages: object, tools: object, style: ChatStyle) -> list[Message]:
    """OpenAI's messages and tools in the GLM shape, which is accepted as it is too."""
    if not isinstance(messages, list | tuple) or not messages:
        raise RequestError('messages must be a list such as [{"role": "user", "content": "…"}].')
    result = [converted for message in messages for converted in _read_message(message, style)]
    if tools:
        if result[0]["role"] != "system":
            result.insert(0, {"role": "system", "content": ""})
        result[0]["tools"] = _read_tools(tools)
    return result


def _read_message(message: object, style: ChatStyle) -> list[Message]:
    if not isinstance(message, Mapping) or str(message.get("role")) not in _ROLES:
        raise RequestError("Each message needs a role: system, user, assistant or tool.")
    role = _ROLES[message["role"]]
    if role == "observation":
        role = style.tool_role
    if role == "user" and message.get("content") is None:
        raise RequestError("A user's message needs its text as `content`.")
    converted: Message = {"role": role, "content": _read_content(message.get("content"))}
    if isinstance(message.get("metadata"), str):
        converted["metadata"] = message["metadata"]
    if message.get("tools"):
        converted["tools"] = _read_tools(message["tools"])
    syntax = style.tool_calls or "json"
    try:
        functions = [call["function"] for call in message.get("tool_calls") or ()]
        calls = [
            {"role": role, "metadata": f["name"] + "", "content": call_text(f["arguments"], syntax)}
            for f in functions
        ]
    except (TypeError, KeyError, ValueError, RecursionError):
        raise RequestError(
            "Each tool call needs a function with a name and JSON arguments."
        ) from None
    return [converted] * bool(converted["content"] or not calls) + calls


def _read_content(content: object) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        texts = [part.get("text") if isinstance(part, Mapping) else None for part in content]
        if all(isinstance(text, str) for text in texts):
            return "".join(map(str, texts))
    raise RequestError("A message's content must be text.")


def _read_tools(tools: object) -> list[Message]:
    functions = []
    for tool in tools if isinstance(tools, list | tuple) else [None]:
        function = tool.get("function", tool) if isinstance(tool, Mapping) else None
        if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
            raise RequestError('Each tool must be {"type": "function", "function": {"name": …}}.')
        functions.append({"type": "function", "function": dict(function)})
    return functions
