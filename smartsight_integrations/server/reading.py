"""A request's videos and messages, as the engine's."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from smartsight import Frames, Image, InputError, Message, ToolCall, ToolResult, Video, VideoError
from smartsight.base.files import user_path
from smartsight.media.sources import beside, resolve
from smartsight.media.subtitles import Cue
from smartsight.media.video import Words
from smartsight.messages import Part
from smartsight_integrations.server.uploads import Uploads
from smartsight_integrations.wire import requests
from smartsight_integrations.wire.requests import FILE_PREFIX, Turn, VideoRef

_FILE_ID = re.compile(rf"{FILE_PREFIX}[0-9a-f]{{64}}")


class Reader:
    def __init__(self, uploads: Uploads, media_root: str | None) -> None:
        self._uploads = uploads
        self._root = None if media_root is None else user_path(media_root).absolute()

    def video(self, ref: VideoRef | str) -> Video:
        ref = VideoRef(url=ref) if isinstance(ref, str) else ref
        source = self._frames(ref) if ref.is_array else self._source(ref.url)
        video = Video(source, start_s=ref.start_s, end_s=ref.end_s, fps=ref.fps)
        if ref.speech is None:
            return video
        screen = None if ref.screen is None else _cues(ref.screen)
        return video.with_words(Words(_cues(ref.speech), screen))

    def messages(self, turns: Sequence[Turn]) -> list[Message]:
        names = {call.id: call.function.name for turn in turns for call in turn.tool_calls or ()}
        messages = []
        for turn in turns:
            content = turn.content or turn.refusal or []
            parts: list[Part] = (
                [content] if isinstance(content, str) else [*map(self._part, content)]
            )
            parts += map(_tool_call, turn.tool_calls or ())
            if turn.role == "tool" and not any(isinstance(part, ToolResult) for part in parts):
                text = "".join(part for part in parts if isinstance(part, str))
                result = ToolResult(text, names.get(turn.tool_call_id or "", ""))
                parts = [result, *(part for part in parts if not isinstance(part, str))]
            messages.append(Message("system" if turn.role == "developer" else turn.role, parts))
        return messages

    def without_root(self, message: str) -> str:
        """A client knows a file by its path inside the root."""
        return message.replace(f"'{self._root.resolve()}{os.sep}", "'") if self._root else message

    def _part(self, part: requests.Part) -> Part:
        match part:
            case requests.TextPart():
                return part.text
            case requests.RefusalPart():
                return part.refusal
            case requests.VideoPart():
                return self.video(part.video_url)
            case requests.ImagePart():
                ref = part.image_url
                return Image(self._source(ref if isinstance(ref, str) else ref.url))
            case requests.FilePart() if part.file.file_data:
                return self.video(part.file.file_data)
            case requests.FilePart():
                return Video(self._uploads.get(part.file.file_id).spool)
            case requests.ResultPart():
                return ToolResult(part.text, part.name, part.is_error)

    def _source(self, url: str) -> Any:
        """The engine holds a path to `media_root`, and a URL to its rules."""
        if _FILE_ID.fullmatch(url):
            return self._uploads.get(url).spool
        if not isinstance(source := resolve(url), Path):
            return source
        if self._root is None:
            raise VideoError(
                "This server reads no paths, as it has no --media-root. "
                "Upload the file to /v1/files, or give a URL."
            )
        return beside(self._root / "_", url)

    def _frames(self, ref: VideoRef) -> Any:
        try:
            with self._uploads.get(ref.url).spool.open() as file:
                pixels = np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, EOFError, MemoryError) as error:
            raise VideoError("Cannot read the frames: they are not a .npy file.") from error
        if ref.sampled is None:
            return pixels
        if pixels.shape[:1] != (len(ref.sampled.times_s),):
            raise VideoError("Cannot read the frames: each has to have one time.")
        return Frames(pixels, **dict(ref.sampled))


def _cues(lines: requests.Lines) -> list[Cue]:
    return sorted(Cue(*line) for line in lines if line[2].strip())


def _tool_call(call: requests.Call) -> ToolCall:
    try:
        arguments = json.loads(call.function.arguments or "{}")
    except ValueError, RecursionError:
        arguments = None
    if not isinstance(arguments, dict):
        raise InputError(f"The arguments of {call.function.name!r} are not a JSON object.")
    return ToolCall(call.function.name, arguments)
