"""Tools and schemas as plain text, which every chat template can show.

A call is a bare JSON object, the form that tool-trained models write between their own tags.
"""

import json
from collections.abc import Sequence
from typing import Any

from smartsight.messages import Message, Part, ToolCall, ToolResult, with_more
from smartsight.models.sketch import as_json, sketch
from smartsight.options import Request

_CALL = '{"name": <the tool\'s name>, "arguments": <its arguments>}'


def as_plain_turns(messages: Sequence[Message]) -> list[Message]:
    """Earlier calls as the model would have written them, and their results as the user's turns."""
    turns = []
    for message in messages:
        parts = [_plain(part, "\n" if index else "") for index, part in enumerate(message.parts)]
        turns.append(Message("user" if message.role == "tool" else message.role, parts))
    return turns


def instructed(messages: Sequence[Message], request: Request) -> list[Message]:
    """Instructions go last, where small models heed them and no cached video depends on them."""
    if not request.is_constrained:
        return list(messages)
    lines = []
    if tools := request.callable_tools:
        lines += ["Tools:", *(as_json(tool.model_dump()) for tool in tools)]
        opening = "Call a tool:" if request.must_call else "To call a tool,"
        lines.append(f"{opening} reply with {_CALL}")
    if not request.must_call:
        opening = "If you need no tool, reply" if tools else "Reply"
        schema = request.response_schema
        form = "in plain words." if schema is None else f"with JSON in this form: {sketch(schema)}"
        lines.append(f"{opening} {form}")
    return with_more(messages, "\n\n" + "\n".join(lines))


def call_in(text: str, request: Request) -> tuple[str, dict[str, Any]] | None:
    """The name and arguments, if a finished, constrained answer is a call."""
    value = json.loads(text) if text.startswith("{") else {}
    names = [tool.name for tool in request.callable_tools]
    if value.keys() == {"name", "arguments"} and value["name"] in names:
        return value["name"], value["arguments"]
    return None


def _plain(part: Part, gap: str) -> Part:
    if isinstance(part, ToolCall):
        return gap + as_json({"name": part.name, "arguments": part.arguments})
    if isinstance(part, ToolResult):
        outcome = "failed" if part.is_error else "returned"
        return f"{gap}The tool {part.name + ' ' if part.name else ''}{outcome}: {part.text}"
    return part
