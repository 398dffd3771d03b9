"""The bodies of requests. They are OpenAI's where OpenAI has one, with our options beside."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from smartsight.options import PATHS, Access, Options

# These decide what is read and which profile judges, so only the server's operator sets them.
OPERATORS_OPTIONS = frozenset({*Access.model_fields, *PATHS})
EVENTS = "application/x-ndjson"  # asks for progress, pieces of text and the result, a line each
VIDEO_HEADER = "X-SmartSight-Video"  # for a load balancer to key on
FILE_PREFIX = "file-"
_MOST_ATTEMPTS = 10


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Lenient(BaseModel):
    """Clients send a reply back with whatever keys it had."""

    model_config = ConfigDict(allow_inf_nan=False)


class Sampled(_Strict):
    times_s: tuple[float, ...] = Field(min_length=1)
    span_s: float = Field(ge=0)
    duration_s: float = Field(ge=0)


Lines = list[tuple[float, float, str]]


class VideoRef(_Strict):
    url: str = Field(description="an uploaded file's id, a URL, or a path under --media-root")
    detail: str | None = Field(default=None, description="it does nothing")
    start_s: float | None = None
    end_s: float | None = None
    speech: Lines | None = Field(default=None, description="subtitles: start, end and text")
    screen: Lines | None = Field(default=None, description="with speech, the text on screen")
    is_array: bool = Field(default=False, description="the upload is RGB frames in a .npy file")
    fps: float | None = Field(default=None, description="the rate of such frames")
    sampled: Sampled | None = Field(default=None, description="or the time of each")


class TextPart(_Lenient):
    type: Literal["text"]
    text: str


class RefusalPart(_Lenient):
    type: Literal["refusal"]
    refusal: str


class VideoPart(_Lenient):
    type: Literal["video_url"]
    video_url: VideoRef | str


class ImageRef(_Lenient):
    url: str


class ImagePart(_Lenient):
    type: Literal["image_url"]
    image_url: ImageRef | str


class FileRef(_Lenient):
    file_id: str = ""
    file_data: str = Field(default="", description="in place of an id, a data: URL")


class FilePart(_Lenient):
    type: Literal["file"]
    file: FileRef


class ResultPart(_Lenient):
    type: Literal["tool_result"]
    text: str
    name: str = ""
    is_error: bool = False


class Called(_Lenient):
    name: str
    arguments: str


class Call(_Lenient):
    id: str = ""
    function: Called


Part = Annotated[
    TextPart | RefusalPart | VideoPart | ImagePart | FilePart | ResultPart,
    Field(discriminator="type"),
]


class Turn(_Lenient):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    refusal: str | None = None
    tool_calls: list[Call] | None = None
    tool_call_id: str | None = None


class Function(_Lenient):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None


class FunctionTool(_Lenient):
    type: Literal["function"] = "function"
    function: Function


class NamedSchema(_Lenient):
    json_schema: dict[str, Any] = Field(alias="schema")


class ResponseFormat(_Lenient):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class StreamOptions(_Lenient):
    include_usage: bool | None = None


def _optional_options() -> dict[str, Any]:
    """Clients send null for what they have not set, so every option may be null."""
    fields: dict[str, Any] = {
        name: (field.rebuild_annotation() | None, Field(None, description=field.description))
        for name, field in Options.model_fields.items()
        if name not in OPERATORS_OPTIONS
    }
    fields["stop"] = str | list[str] | None, None
    fields["max_attempts"] = int | None, Field(None, le=_MOST_ATTEMPTS)
    return fields


_WithOptions: Any = create_model("WithOptions", __base__=_Strict, **_optional_options())


class Asking(_WithOptions):  # type: ignore[misc]
    details: bool = Field(default=False, description="add the whole `Answer`, as `answer`")


class ChatRequest(Asking):
    model: str | None = Field(default=None, description="any name gets the model that is served")
    messages: list[Turn] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    tools: list[FunctionTool] | None = None
    tool_choice: Literal["auto", "none", "required"] | FunctionTool | None = None
    response_format: ResponseFormat | None = None
    n: Literal[1] | None = None
    # Clients send these unasked. The method samples from the whole vocabulary, so they do nothing.
    top_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    logprobs: Literal[False] | None = None
    parallel_tool_calls: bool | None = None
    store: bool | None = None
    user: str | None = None
    metadata: dict[str, Any] | None = None
    service_tier: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_unknown_nulls(cls, body: Any) -> Any:
        """A client may send every parameter of OpenAI's, with null for those that are not set."""
        if not isinstance(body, dict):
            return body
        return {k: v for k, v in body.items() if v is not None or k in cls.model_fields}


class AboutVideo(Asking):
    video: VideoRef | str


class ClaimRequest(AboutVideo):
    claim: str


class QuestionRequest(AboutVideo):
    question: str


class TextRequest(_Strict):
    text: str


class SearchRequest(_Strict):
    query: str
    count: int = Field(default=5, ge=1, le=100)


class LibraryRequest(Asking):
    question: str
    similarity_top_k: int | None = Field(default=None, le=100)
    min_relevance: float | None = None
    max_ranges: int | None = Field(default=None, le=20)
    system_prompt: str | None = None
