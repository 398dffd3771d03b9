"""An answer in the form of OpenAI's chat completions."""

import json
import secrets
import time
from typing import Any

from smartsight import Answer, Reasoning
from smartsight_integrations.server.responses import Whole
from smartsight_integrations.server.running import Done, Event


def heading(model: str) -> dict[str, Any]:
    return {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": model}


def completion(answer: Answer, is_refusal: bool) -> dict[str, Any]:
    message: dict[str, Any] = {
        "role": "assistant",
        "content": None if is_refusal or answer.tool_calls else answer.text,
        "refusal": answer.text if is_refusal else None,
    }
    if answer.reasoning:
        message["reasoning_content"] = answer.reasoning
    finish_reason: str = "stop" if is_refusal else answer.finish_reason
    if answer.tool_calls:
        finish_reason = "tool_calls"
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for call in answer.tool_calls
        ]
    usage = answer.usage
    return {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.total_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_input_tokens},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        },
    }


class Chunks(Whole):
    """Server-sent events. The scores are on the chunk that has the finish reason."""

    media_type = "text/event-stream"

    def __init__(self, heading: dict[str, Any], has_usage: bool) -> None:
        self._heading = heading | {"object": "chat.completion.chunk"}
        self._has_usage = has_usage
        self._opening = {"role": "assistant"}

    def event(self, event: Event) -> str:
        match event:
            case str():
                return _data(self._chunk({"content": event}))
            case Reasoning():
                return _data(self._chunk({"reasoning_content": event.text}))
            case Done():
                return self._ending(event.result)
        return ""

    def error(self, body: dict[str, Any]) -> str:
        return _data(body)

    def _ending(self, result: dict[str, Any]) -> str:
        [choice] = result["choices"]
        delta = {}
        if refusal := choice["message"]["refusal"]:
            delta["refusal"] = refusal
        if calls := choice["message"].get("tool_calls"):
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
        chunks = [self._chunk(delta)] if delta else []
        ours = {name: result[name] for name in ("smartsight", "answer") if name in result}
        chunks.append(self._chunk({}, choice["finish_reason"]) | ours)
        if self._has_usage:
            chunks.append(self._heading | {"choices": [], "usage": result["usage"]})
        return "".join(map(_data, chunks)) + "data: [DONE]\n\n"

    def _chunk(self, delta: dict[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": self._opening | delta, "finish_reason": finish_reason}
        self._opening = {}
        return self._heading | {"choices": [choice]}


def _data(chunk: dict[str, Any]) -> str:
    return f"data: {json.dumps(chunk)}\n\n"
