"""What the middleware puts in a video model's place: another model, or a saved answer."""

import base64
import io
from collections.abc import Mapping
from typing import Any, Self

import PIL.Image
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable

from smartsight_integrations.langchain.chat_model import ChatSmartSight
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


def question_for(
    model: BaseChatModel, tool: VideoTool, arguments: Mapping[str, Any]
) -> tuple[Runnable[LanguageModelInput, AIMessage], HumanMessage]:
    """A tool call as a question to another model, whose reply stays out of the agent's stream."""
    video, question = (
        tool.video_for(arguments),
        {"type": "text", "text": tool.as_question(arguments)},
    )
    quiet = model.with_config(tags=["nostream"])
    if isinstance(model, ChatSmartSight):
        return quiet, HumanMessage([{"type": "video", "video": video}, question])
    # Far more models take pictures than take video, and pictures keep to the time range.
    frames = [_image_block(pixels) for pixels in video.fetched(tool).sample(_FRAMES).pixels]
    return quiet, HumanMessage(["These are frames of a video, in order.", *frames, question])


def _image_block(pixels: Any) -> dict[str, str]:
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, "JPEG", quality=90)
    return {
        "type": "image",
        "mime_type": "image/jpeg",
        "base64": base64.b64encode(file.getvalue()).decode(),
    }
