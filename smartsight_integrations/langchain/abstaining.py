"""Ending a `create_agent` run whose structured answer became a refusal.

The agent accepts nothing but an object from its model: it raises on other text, or asks again for
ever. So the refusal goes around that check, as a command to the agent's graph.
"""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.errors import ParentCommand
from langgraph.types import Command

from smartsight.confidence.gate import REFUSAL
from smartsight_integrations.langchain.errors import LowConfidenceError


def end_agent_on_refusal(
    reply: AIMessage, given: object, config: RunnableConfig | None, arguments: Mapping[str, Any]
) -> None:
    """Does nothing unless an agent asked for an object, and `reply` is the gate's refusal."""
    metadata = ensure_config(config)["metadata"]
    in_agent = metadata.get("ls_integration") == "langchain_create_agent"
    wants_object = "response_format" in arguments or arguments.get("tool_choice") == "any"
    if not (in_agent and metadata.get("langgraph_node") == "model" and wants_object):
        return
    if not _is_refusal(reply):
        return
    if isinstance(given, list) and _is_refusal(given[-1]):
        # Other middleware has lost the jump to the end, and the agent would go round for ever.
        raise LowConfidenceError("The answer was rejected, and the agent asked again.", None)
    update = {"messages": [reply], "structured_response": None, "jump_to": "end"}
    raise ParentCommand(Command(graph="model", update=update))


def _is_refusal(message: object) -> bool:
    return isinstance(message, AIMessage) and message.text == REFUSAL
