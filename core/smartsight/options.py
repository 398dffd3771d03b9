"""Every setting, declared once for the engine, the adapters and the command line."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)

from smartsight.base.limits import MAX_CANDIDATES, MAX_FRAMES
from smartsight.errors import InputError

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
DEFAULT_ENCODER = "google/siglip-base-patch16-224"
DEFAULT_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LIBRARY_ON_LOW_CONFIDENCE = "abstain"  # its default, since a library often has no answer
PATHS = (
    "media_root",
    "calibration",
    "encoder",
    "speech_model",
    "text_model",
    "entailment_model",
    "timeline_cache",
)


class OptionGroup(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @field_validator(*PATHS, mode="before", check_fields=False)
    @classmethod
    def _accept_paths(cls, value: object) -> object:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @classmethod
    def take(cls, values: dict[str, Any]) -> Self:
        """Remove this group's options from `values` and parse them."""
        return cls.parse({name: values.pop(name) for name in cls.model_fields if name in values})

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = []
            for problem in error.errors():
                given = f"{problem['loc'][0]}={problem['input']!r}: " if problem["loc"] else ""
                reason = problem["msg"].removeprefix("Value error, ")
                if problem["type"] == "extra_forbidden":
                    reason = "no such option"
                problems.append(given + reason)
            raise InputError(f"Bad option {'; '.join(problems)}") from None


class _Placement(OptionGroup):
    device: str | None = Field(
        default=None, description="cpu, mps, cuda or cuda:N; by default a GPU if there is one"
    )
    local_files_only: bool = Field(default=False, description="download nothing")

    @field_validator("device", "dtype", mode="before", check_fields=False)
    @classmethod
    def _name_torch_objects(cls, value: object) -> str | None:
        return None if value is None else str(value).removeprefix("torch.")


class LoadOptions(_Placement):
    """How the model is loaded. These are fixed once an engine exists."""

    dtype: Literal["float32", "bfloat16", "float16"] | None = Field(
        default=None, description="keep to this precision; by default the fastest that is sound"
    )
    quantize: Literal["int8", "4bit"] | None = Field(
        default=None, description="int8 is faster on an x86 CPU, and 4bit smaller; both are lossy"
    )
    cache_bytes: int | None = Field(
        default=None, ge=0, description="room for the videos already seen; by default for a few"
    )
    revision: str | None = Field(default=None, description="a branch, tag or commit on the hub")
    token: SecretStr | None = Field(
        default=None, description="for a private model; by default HF_TOKEN or the saved login"
    )
    trust_remote_code: bool = Field(
        default=False, description="run the Python code that a checkpoint brings"
    )

    def for_hub(self) -> dict[str, Any]:
        """Return the options that `from_pretrained` takes."""
        hub = self.model_dump(include={"revision", "local_files_only", "trust_remote_code"})
        return hub | {"token": self.token.get_secret_value() if self.token else None}


class Access(OptionGroup):
    """Which videos and images may be read."""

    media_root: str | None = Field(default=None, description="refuse any path outside this folder")
    private_hosts: tuple[str, ...] = Field(
        default=(), description="hosts to download from though they are not public; * is any"
    )
    max_download_bytes: int = Field(default=2**31, ge=0, description="0 refuses every download")
    download_timeout_s: float = Field(default=300, gt=0, description="for one whole download")

    @field_validator("private_hosts", "stop", "choices", mode="before", check_fields=False)
    @classmethod
    def _accept_one_or_none(cls, value: object) -> object:
        if value is None:
            return ()
        return (value,) if isinstance(value, str) else value


class TextOptions(OptionGroup):
    """How a video's speech and screen text are read and searched."""

    speech: bool = Field(default=True, description="transcribe a video that has no subtitles")
    speech_model: str = Field(default="openai/whisper-base", description="a Whisper model")
    language: str | None = Field(
        default=None,
        description="the spoken language, as a code such as es; by default it is detected",
    )
    screen_text: bool = Field(default=True, description="read slides and signs")
    text_model: str = Field(
        default=DEFAULT_TEXT_MODEL,
        description="a sentence encoder, which matches questions with lines",
    )

    @field_validator("language")
    @classmethod
    def _as_a_plain_code(cls, tag: str | None) -> str | None:
        if tag is None:
            return None
        from langcodes import Language, tag_is_valid  # the command line starts without it

        if not tag_is_valid(tag):
            raise ValueError("give a code such as en, es or pt-BR")
        # Whisper knows Tagalog as "tl", which normalising would make "fil".
        return tag.lower() if len(tag) == 2 else Language.get(tag).language


class Options(Access, TextOptions):
    """How a question is answered. Give these at construction, per call, or both."""

    num_frames: int | None = Field(
        default=None,
        ge=1,
        le=MAX_FRAMES,
        description="frames per video; by default the model family's",
    )
    evidence: Literal["auto", "even"] = Field(
        default="auto",
        description="auto finds the frames and lines that bear on a question; even spaces frames",
    )
    max_windows: int = Field(
        default=60, ge=1, description="the most windows of a long video that one question examines"
    )
    entailment_model: str = Field(
        default="cross-encoder/nli-deberta-v3-xsmall",
        description="a model that tells whether a line supports an answer",
    )
    timeline_cache: str | None = Field(
        default=None, description="a folder that keeps the timelines of local files"
    )
    num_candidates: int = Field(
        default=10, ge=1, le=MAX_CANDIDATES, description="answers to sample (N)"
    )
    temperature: float = Field(default=0.7, ge=0, description="0 is greedy decoding with a score")
    max_new_tokens: int = Field(default=256, ge=1, description="the longest answer, in tokens")
    min_new_tokens: int = Field(
        default=0, ge=0, description="the model may not end its answer before this many tokens"
    )
    max_reasoning_tokens: int = Field(
        default=2048, ge=1, description="the longest <think> text, which is not part of the answer"
    )
    stop: tuple[Annotated[str, Field(min_length=1)], ...] = Field(
        default=(), description="text that ends the answer, and is left out of it"
    )
    choices: tuple[Annotated[str, Field(pattern=r"\S")], ...] = Field(
        default=(), max_length=26, description="the answer is one of these"
    )
    seed: int | None = Field(
        default=None, ge=0, lt=2**63, description="repeats an answer; by default new for each call"
    )
    selection: Literal["auto", "tac"] = Field(
        default="auto", description="tac is the paper; auto is the best rule known for the model"
    )
    early_stop: bool = Field(
        default=True, description="compare the candidates' openings, not all of each"
    )
    vav_ratio: float = Field(default=1.2, gt=0, description="the vanishing ratio (alpha)")
    vav_window: int = Field(default=10, ge=1, description="tokens in a row below that ratio (w)")
    segment_threshold: float | None = Field(
        default=None,
        ge=0,
        description="matching cost per patch that starts a segment (gamma); by default per video",
    )
    calibration: str | None = Field(
        default=None, description="a profile from `smartsight calibrate`; by default the model's"
    )
    all_signals: bool = Field(
        default=False, description="also measure the signals that the profile does not use"
    )
    min_confidence: float | None = Field(
        default=None, ge=0, le=1, description="reject an answer below this confidence"
    )
    min_tac: float | None = Field(
        default=None, ge=0, le=1, description="reject an answer below this normalised TAC"
    )
    max_attempts: int = Field(default=1, ge=1, description="tries, each on other frames")
    timeout_s: float | None = Field(
        default=None, gt=0, description="give up after this long, waiting for the model included"
    )
    on_low_confidence: Literal["raise", "abstain", "flag", "trim"] = Field(
        default="raise", description="what becomes of a rejected answer"
    )

    @field_validator("timeline_cache")
    @classmethod
    def _require_a_folder(cls, path: str | None) -> str | None:
        if path is not None and os.path.isfile(os.path.expanduser(path)):  # noqa: PTH111, PTH113
            raise ValueError("it is a file, and not a folder")
        return path

    @field_validator("choices")
    @classmethod
    def _require_a_choice(cls, choices: tuple[str, ...]) -> tuple[str, ...]:
        if len(choices) == 1 or len(set(choices)) < len(choices):
            raise ValueError("give two or more choices, each once")
        return choices


NO_EFFECT_ON_ANSWERS = frozenset({*Access.model_fields, "timeout_s", "timeline_cache"})


Schema = dict[str, Any]


class Tool(BaseModel):
    """A function that the model may call. `parameters` is the JSON Schema of its arguments."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(min_length=1)
    description: str = ""
    parameters: Schema = {"type": "object", "properties": {}}


class Request(Options):
    """One call's options, which may also ask for JSON that fits a schema, or for a tool call."""

    response_schema: Schema | None = None
    tools: tuple[Tool, ...] = ()
    tool_choice: str = "auto"  # or "any", "none", or a tool's name

    @model_validator(mode="after")
    def _check_tools(self) -> Self:
        names = [tool.name for tool in self.tools]
        if len(set(names)) < len(names):
            raise ValueError("two tools have the same name")
        if self.must_call and not self.callable_tools:
            raise ValueError(f"tool_choice={self.tool_choice!r} matches none of the tools {names}")
        if self.choices and self.is_constrained:
            raise ValueError("choices cannot go with tools or a response_schema")
        return self

    @property
    def callable_tools(self) -> tuple[Tool, ...]:
        if self.tool_choice in ("auto", "any"):
            return self.tools
        if self.tool_choice == "none":
            return ()
        return tuple(tool for tool in self.tools if tool.name == self.tool_choice)

    @property
    def must_call(self) -> bool:
        return self.tool_choice not in ("auto", "none")

    @property
    def is_constrained(self) -> bool:
        return self.response_schema is not None or bool(self.callable_tools)

    @property
    def allows_prose(self) -> bool:
        return self.response_schema is None and not self.must_call


class IndexOptions(_Placement, TextOptions):
    """How a library's videos are split and embedded."""

    encoder: str | None = Field(
        default=None, description=f"a SigLIP model; by default the store's, or {DEFAULT_ENCODER}"
    )
    max_segment_s: float = Field(default=20, ge=1, le=120, description="a longer shot is split")


class SourceOptions(OptionGroup):
    """How a library answers a question."""

    similarity_top_k: int = Field(default=5, ge=1, description="how many segments to retrieve")
    min_relevance: float = Field(
        default=0.3, ge=0, le=1, description="abstain if no segment is this relevant"
    )
    max_ranges: int = Field(default=3, ge=1, description="how many ranges the model may be shown")
    system_prompt: str | None = Field(default=None, description="instructions for the model")
