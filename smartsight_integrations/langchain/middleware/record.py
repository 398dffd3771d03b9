"""What the middleware keeps in the agent's state. Messages cannot serve, for they may be
summarised away."""

from collections.abc import Mapping
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentState
from langchain.agents.middleware.types import PrivateStateAttr


def _merged(old: dict[str, Any] | None, new: dict[str, Any] | None) -> dict[str, Any] | None:
    """Answers add to the round that asked for them, and anything else replaces it."""
    if old and new and old["id"] == new["id"]:
        return {**new, "answers": old["answers"] | new["answers"]}
    return new


class State(AgentState[Any]):
    # The model's own answer while a person decides on it, and once they have approved it.
    # It is a message's fields, because LangGraph streams every message that it finds in the state.
    smartsight_held: NotRequired[Annotated[dict[str, Any] | None, PrivateStateAttr]]
    # The planner's latest video questions. `answers` has True for each call that passed, the result
    # of one that waits for a person, and False for any other, whether it was answered or not.
    smartsight_round: NotRequired[Annotated[dict[str, Any] | None, PrivateStateAttr, _merged]]
    # The blocks of the latest video that the conversation has held, in any turn.
    smartsight_video: NotRequired[Annotated[list[dict[str, Any]], PrivateStateAttr]]
    # The ids of the tool calls in the model's latest reply, if that reply passed.
    smartsight_passed_calls: NotRequired[Annotated[list[str], PrivateStateAttr]]


def answers_in(state: Mapping[str, Any]) -> dict[str, Any]:
    """The outcome of each question in the latest round, by its call's id."""
    latest = state.get("smartsight_round")
    return dict(latest["answers"]) if latest else {}


def round_passed(state: Mapping[str, Any]) -> bool:
    """Whether the planner has asked about a video, and every question of that round passed."""
    answers = answers_in(state)
    return bool(answers) and all(outcome is True for outcome in answers.values())


def round_failed(state: Mapping[str, Any]) -> bool:
    return bool(answers_in(state)) and not round_passed(state)
