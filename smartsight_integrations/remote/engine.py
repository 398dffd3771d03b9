"""An engine whose model is on a server."""

from collections.abc import Generator, Mapping
from contextlib import closing
from functools import partial
from typing import Any, Unpack

from smartsight import Answer, InputError, LowConfidenceError, Moments, Reasoning, Summary, Verdict
from smartsight.answer import Streamed
from smartsight.base.control import Control
from smartsight.base.workers import Workers
from smartsight.calls import Conversation, Engine
from smartsight.keywords import AnswerKeywords, CallKeywords
from smartsight.media import Video, VideoSource
from smartsight.options import NO_EFFECT_ON_ANSWERS, LoadOptions, Options, Request
from smartsight_integrations.remote.connection import Connection, Json
from smartsight_integrations.remote.writing import Writer, tools_and_schema
from smartsight_integrations.wire.requests import OPERATORS_OPTIONS
from smartsight_integrations.wire.results import moments_from, summary_from
from smartsight_integrations.wire.settings import key_from_environment


class RemoteEngine(Engine):
    """The calls of `SmartSight`, with the same results and errors. It is thread-safe.

    Args:
        base_url: The server's address, such as "http://localhost:8000/v1".
        api_key: By default SMARTSIGHT_API_KEY.
        **options: The defaults for every call. Those that are left out are the server's.

    Example:
        >>> with RemoteEngine("http://localhost:8000/v1") as engine:
        ...     print(engine.ask("clip.mp4", "What color is the ball?").text)
    """

    def __init__(
        self, base_url: str, *, api_key: str | None = None, **options: Unpack[AnswerKeywords]
    ) -> None:
        given = dict(options)
        self.load_options = LoadOptions.take(given)
        _refuse_unless_default(self.load_options, set(LoadOptions.model_fields))
        self.options = Options.parse(given)
        self._arguments = base_url, api_key
        self._connection = Connection(base_url, api_key or key_from_environment())
        self._workers = Workers()
        match self._connection.get("models"):
            case {"data": [{"id": name, "fingerprint": fingerprint, "max_model_len": tokens}]}:
                self.model_name, self.fingerprint, self.context_tokens = name, fingerprint, tokens
            case _:
                raise InputError("base_url is not the address of `smartsight serve`.")

    def chat(self, messages: Conversation, **options: Unpack[CallKeywords]) -> Answer:
        [answer] = self._chat(messages, options, streams=False)
        assert isinstance(answer, Answer)
        return answer

    def stream(
        self, messages: Conversation, **options: Unpack[CallKeywords]
    ) -> Generator[Streamed]:
        yield from self._chat(messages, options, streams=True)

    def verify(
        self, video: Video | VideoSource, claim: str, **options: Unpack[CallKeywords]
    ) -> Verdict:
        call = self._call(options)
        return Verdict(call.answer_in(call.about("verify", video, claim=claim, details=True)))

    def chance_of_yes(
        self, video: Video | VideoSource, question: str, **options: Unpack[CallKeywords]
    ) -> float:
        return float(self._call(options).about("chance_of_yes", video, question=question)["chance"])

    def find(
        self, video: Video | VideoSource, claim: str, **options: Unpack[CallKeywords]
    ) -> Moments:
        return moments_from(self._call(options).about("find", video, claim=claim)["smartsight"])

    def summarize(self, video: Video | VideoSource, **options: Unpack[CallKeywords]) -> Summary:
        result = self._call(options).about("summarize", video)
        return summary_from(result["text"], result["smartsight"])

    def count_tokens(self, messages: Conversation, **options: Unpack[CallKeywords]) -> int:
        call = self._call(options)
        return int(call.result("count_tokens", call.conversation(messages))["count"])

    def tokenize(self, text: str) -> list[int]:
        *_, last = self._connection.events("tokenize", {"text": text}, {}, Control())
        return list(last["result"]["tokens"])

    def settings_digest(self) -> str:
        """Stands for the server's model, defaults and profile as they are now."""
        return str(self._connection.get("models")["data"][0]["settings_digest"])

    def close(self) -> None:
        self._connection.close()

    def __repr__(self) -> str:
        return f"RemoteEngine({self.model_name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        base_url, api_key = self._arguments
        options = self.options.model_dump(exclude_unset=True)
        return partial(RemoteEngine, base_url, api_key=api_key, **options), ()

    def _call(self, options: Mapping[str, Any]) -> _Call:
        return _Call(self._connection, self.options.model_dump(exclude_unset=True) | dict(options))

    def _chat(
        self, messages: Conversation, options: Mapping[str, Any], streams: bool
    ) -> Generator[Streamed]:
        call = self._call(options)
        body = call.conversation(messages) | {"stream": streams, "details": True}
        with closing(call.events("chat/completions", body)) as events:
            for event in events:
                if "text" in event:
                    yield event["text"]
                elif "reasoning" in event:
                    yield Reasoning(event["reasoning"])
        result = event["result"]
        answer = call.answer_in(result)
        if "rejection" in result:
            raise LowConfidenceError(result["rejection"], answer)
        if streams and (refusal := result["choices"][0]["message"]["refusal"]):
            yield refusal
        yield answer


class _Call:
    def __init__(self, connection: Connection, options: dict[str, Any]) -> None:
        cancel = options.pop("cancel", None)
        on_progress = options.pop("on_progress", None)
        self._connection = connection
        self._options = Request.parse(options)
        _refuse_unless_default(self._options, set(OPERATORS_OPTIONS - NO_EFFECT_ON_ANSWERS))
        self._control = Control(cancel, on_progress, self._options.timeout_s)
        self._writer = Writer(self._options, self._control)

    def conversation(self, messages: Conversation) -> Json:
        return {"messages": self._writer.messages(messages)} | tools_and_schema(self._options)

    def about(self, path: str, video: Video | VideoSource, **fields: Any) -> Json:
        ref = self._writer.video(video if isinstance(video, Video) else Video(video))
        return self.result(path, {"video": ref, **fields})

    def result(self, path: str, body: Json) -> Json:
        *_, last = self.events(path, body)
        return dict(last["result"])

    def events(self, path: str, body: Json) -> Generator[Json]:
        names = Options.model_fields.keys() - OPERATORS_OPTIONS
        body = body | self._options.model_dump(include=names, exclude_unset=True)
        following = self._connection.events(path, body, self._writer.files, self._control)
        with closing(following) as events:
            for event in events:
                if progress := event.get("progress"):
                    self._control.checkpoint(**progress)
                elif event:
                    yield event

    def answer_in(self, result: Json) -> Answer:
        return Answer.model_validate(result["answer"] | {"video_names": self._writer.video_names})


def _refuse_unless_default(options: Options | LoadOptions, names: set[str]) -> None:
    if given := sorted(options.model_dump(include=names, exclude_defaults=True)):
        raise InputError(f"Bad option {given[0]}: it is for the server's operator to set.")
