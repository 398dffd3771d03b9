"""What the middleware puts in a video model's place: another model, or a saved answer."""

import base64
import io
from collections.abc import Mapping
from typing import Any, Self

import PIL.Image
from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable

from smartsight import Video
from smartsight.options import Access
from smartsight_integrations.langchain.chat_model import ChatSmartSight
from smartsight_integrations.langchain.imposed_gate import models_in
from smartsight_integrations.langchain.messages import latest_video_blocks
from smartsight_integrations.langchain.tools import VideoTool

_FRAMES = 8


class Replay(BaseChatModel):
    """Gives one message, so that the agent treats an approved answer as it does a new one."""

    message: AIMessage
    cache: Any = False

    @property
    def _llm_type(self) -> str:
        return "smartsight-approved"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Self:
        return self

    def _generate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self.message)])


def replaying(request: ModelRequest[Any], approved: AIMessage) -> ModelRequest[Any]:
    """The agent picks its form of structured output by the model's profile, so that is kept."""
    profile = request.model.profile if isinstance(request.model, BaseChatModel) else None
    return request.override(model=Replay(message=approved, profile=profile))


def gates_itself(model: Runnable[Any, Any]) -> bool:
    """Whether only a `ChatSmartSight` can answer for this model."""
    return all(isinstance(inner, ChatSmartSight) for inner in models_in(model))


def name_of(model: Runnable[Any, Any]) -> str:
    return str(getattr(models_in(model)[-1], "model", ""))


def video_shown(request: ModelRequest[Any]) -> list[dict[str, Any]]:
    """The blocks of the latest video that the model is sent, in a message or the system prompt."""
    system = [request.system_message] if request.system_message else []
    return latest_video_blocks([*system, *request.messages])


def with_video(request: ModelRequest[Any], blocks: list[dict[str, Any]]) -> ModelRequest[Any]:
    """Put back a video that was summarised or trimmed away, for an answer has no score without it.

    Only a local model gets it, since the caller may have meant to keep it from any other.
    """
    if not blocks or video_shown(request) or not gates_itself(request.model):
        return request
    if request.messages and isinstance(first := request.messages[0], HumanMessage):
        content = [first.content] if isinstance(first.content, str) else first.content
        opening = first.model_copy(update={"content": [*blocks, *content]})
        return request.override(messages=[opening, *request.messages[1:]])
    return request.override(messages=[HumanMessage([*blocks]), *request.messages])


def question_from_tool(
    model: Runnable[Any, Any], tool: VideoTool, arguments: Mapping[str, Any]
) -> HumanMessage:
    """A tool call as a question to another model."""
    return question_for(model, tool.video_for(arguments), tool.as_question(arguments), tool)


def question_for(
    model: Runnable[Any, Any], video: Video, text: str, access: Access
) -> HumanMessage:
    question = {"type": "text", "text": text}
    if isinstance(models_in(model)[0], ChatSmartSight):
        return HumanMessage([{"type": "video", "video": video}, question])
    # Far more models take pictures than take video, and pictures keep to the time range.
    frames = [_image_block(pixels) for pixels in video.fetched(access).sample(_FRAMES).pixels]
    return HumanMessage(["These are frames of a video, in order.", *frames, question])


def _image_block(pixels: Any) -> dict[str, str]:
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, "JPEG", quality=90)
    return {
        "type": "image",
        "mime_type": "image/jpeg",
        "base64": base64.b64encode(file.getvalue()).decode(),
    }
