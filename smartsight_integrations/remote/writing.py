"""The engine's videos, messages and options as a request's."""

import base64
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image as pil

from smartsight import Image, Message, ToolCall, ToolResult, Video, VideoError
from smartsight.base.control import Control
from smartsight.media.arrays import DecordFrames
from smartsight.media.sidecars import is_forced
from smartsight.media.sources import File
from smartsight.media.subtitle_files import choose_sidecar, readable_sidecars, speech_in
from smartsight.media.video import Words
from smartsight.messages import Part, media_in
from smartsight.options import Request
from smartsight_integrations.wire.requests import FILE_PREFIX

Json = dict[str, Any]


class Writer:
    """It notes which files the request names. They are read here, under the caller's own rules."""

    def __init__(self, options: Request, control: Control) -> None:
        self.files: dict[str, tuple[str, File]] = {}  # each one's name and content, by its id
        self.video_names: list[str] = []
        self._options = options
        self._control = control

    def video(self, given: Video) -> Json:
        video = given.fetched(self._options, self._control)
        self.video_names.append(video.name)
        ref: Json = {"start_s": video.start_s, "end_s": video.end_s, "fps": video.fps}
        if words := video.words or self._subtitles(video):
            ref |= words._asdict()
        file = video
        if not isinstance(video.source, File):
            file = Video(_as_npy(video))
            ref["is_array"] = True
            if video.is_sampled:
                times_s, span_s, duration_s = video.timing[3:]
                ref["sampled"] = {"times_s": times_s, "span_s": span_s, "duration_s": duration_s}
        assert isinstance(file.source, File)
        file_id = FILE_PREFIX + file.content_digest()
        self.files[file_id] = video.name, file.source
        return ref | {"url": file_id}

    def messages(self, messages: Sequence[Message]) -> list[Json]:
        media_in(messages)  # raises if this is no conversation
        return [
            {
                "role": message.role,
                "content": [self._part(p) for p in message.parts if not isinstance(p, ToolCall)],
                "tool_calls": [_call(p) for p in message.parts if isinstance(p, ToolCall)],
            }
            for message in messages
        ]

    def _part(self, part: Part) -> Json:
        match part:
            case Video():
                return {"type": "video_url", "video_url": self.video(part)}
            case Image():
                file = io.BytesIO()
                pixels = part.fetched(self._options, self._control).pixels
                pil.fromarray(pixels).save(file, "PNG", compress_level=1)
                url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
                return {"type": "image_url", "image_url": {"url": url}}
            case ToolResult():
                return {"type": "tool_result", **vars(part)}
        return {"type": "text", "text": part}

    def _subtitles(self, video: Video) -> Words | None:
        """The server cannot see a subtitle file that lies beside the video."""
        if not isinstance(path := video.source, Path):
            return None
        sidecars = [each for each in readable_sidecars(path, self._options) if not is_forced(each)]
        sidecar, _ = choose_sidecar(path, sidecars)
        return Words(speech_in(sidecar, video.extent().duration_s), None) if sidecar else None


def tools_and_schema(options: Request) -> Json:
    body: Json = {"tools": [{"function": tool.model_dump()} for tool in options.tools]}
    names = {"auto": "auto", "none": "none", "any": "required"}
    choice = options.tool_choice
    body["tool_choice"] = names.get(choice) or {"function": {"name": choice}}
    if (schema := options.response_schema) is not None:
        body["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
    return body


def _call(call: ToolCall) -> Json:
    return {"function": {"name": call.name, "arguments": json.dumps(call.arguments, default=str)}}


def _as_npy(video: Video) -> bytes:
    frames: Any = video.source
    if isinstance(frames, DecordFrames):
        raise VideoError("An open decord reader cannot be sent to a server; give the file's path.")
    file = io.BytesIO()
    np.save(file, frames[list(range(len(frames)))], allow_pickle=False)
    return file.getvalue()
