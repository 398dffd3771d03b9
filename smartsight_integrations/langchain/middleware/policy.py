"""What counts as a pass, and how a person is asked."""

from collections.abc import Collection, Mapping
from typing import Any, Literal, get_args

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable
from langgraph.types import interrupt

from smartsight import InputError, Options
from smartsight.calls import Engine
from smartsight.conditions import Condition
from smartsight.confidence import gate
from smartsight_integrations._settings import EngineSettings
from smartsight_integrations._tools import VideoOfCall
from smartsight_integrations.langchain.messages import latest_video_blocks
from smartsight_integrations.langchain.middleware.record import State, answers_in

Action = Literal["block", "fallback", "interrupt"]
Model = Runnable[LanguageModelInput, AIMessage]


class Policy(AgentMiddleware[State, Any, Any]):
    state_schema = State

    def __init__(
        self,
        min_confidence: float | None = None,
        *,
        min_tac: float | None = None,
        action: Action = "block",
        fallback: Model | None = None,
        allow: Collection[str] = (),
        require: Mapping[str, str] | None = None,
        video: VideoOfCall | None = None,
        engine: Engine | None = None,
    ) -> None:
        super().__init__()
        options = Options.parse({"min_confidence": min_confidence, "min_tac": min_tac})
        if not gate.is_set(options) and not require:
            raise InputError("Give min_confidence, min_tac or both.")
        if not require and (video is not None or engine is not None):
            raise InputError("video= and engine= go with require=.")
        if action not in get_args(Action):
            raise InputError(f"action is one of {', '.join(get_args(Action))}, not {action!r}.")
        if (action == "fallback") != (fallback is not None):
            raise InputError('action="fallback" and fallback= go together.')
        self._thresholds = options.model_dump(include={"min_confidence", "min_tac"})
        self._action = action
        self._fallback = fallback
        self._conditions = {name: Condition(claim) for name, claim in (require or {}).items()}
        # A tool with a condition rests on that, and not on what the planner has asked.
        self._allow = ({allow} if isinstance(allow, str) else set(allow)) | self._conditions.keys()
        self._video = video
        self._verifier = EngineSettings(engine=engine) if engine else None

    def before_agent(self, state: State, runtime: Any) -> dict[str, Any] | None:
        """A new turn starts with no pass, and new input in place of a decision approves nothing."""
        update: dict[str, Any] = {
            "smartsight_held": None,
            "smartsight_round": None,
            "smartsight_passed_calls": [],
        }
        answers = answers_in(state)
        if any(isinstance(outcome, dict) for outcome in answers.values()):
            # The planner may go on with the task that was paused, so its questions count as failed.
            update["smartsight_round"] = {"id": None, "answers": dict.fromkeys(answers, False)}
        if video := latest_video_blocks(state["messages"]):
            update["smartsight_video"] = video
        return update

    async def abefore_agent(self, state: State, runtime: Any) -> dict[str, Any] | None:
        return self.before_agent(state, runtime)

    def _passes(self, message: BaseMessage) -> bool:
        """An answer without scores never passes."""
        return is_scored(message) and gate.passes(scores_of(message), **self._thresholds)

    def _fallback_passes(self, reply: AIMessage) -> bool:
        """The caller vouches for a fallback without scores. One with scores has to pass."""
        return self._passes(reply) if scores_of(reply) else True


def scores_of(message: BaseMessage) -> dict[str, Any]:
    artifact = getattr(message, "artifact", None)
    holder = artifact if isinstance(artifact, dict) else message.response_metadata
    return holder.get("smartsight") or {}


def is_scored(message: BaseMessage) -> bool:
    """Only a result about a video has a TAC or a confidence."""
    scores = scores_of(message)
    return bool(scores.get("tac")) or scores.get("confidence") is not None


def rejected_scores(message: BaseMessage) -> dict[str, Any]:
    return {"confidence": None, "tac": None, **scores_of(message), "accepted": False}


def approves(**shown: Any) -> bool:
    decision = interrupt({"type": "doubtful_video_answer", **shown})
    return decision is True or decision in ("approve", {"type": "approve"})
