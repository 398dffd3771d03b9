"""A question put to retrieved segments: which ranges the model sees, and whose answer counts."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Protocol

from smartsight.answer import Answer, Streamed, Usage
from smartsight.confidence import gate
from smartsight.errors import LowConfidenceError, VideoError
from smartsight.messages import Message
from smartsight.options import Request, SourceOptions
from smartsight.timeline.segments import Segment

NOT_FOUND = "I found nothing about that in these videos."
ON_LOW_CONFIDENCE = "abstain"  # the default, since a library often has no answer
_RIVAL_SHARE = 0.8  # of the best relevance: a range this close may be the one that was meant
_UNSURE_UP_TO = 4 / 3  # times `min_relevance`: below this, a match may be an accident
_LIKELY = 0.5  # the confidence that an answer from such a match needs
_LONGEST_RANGE_S = 60
_MOST_TEXT = 4000  # characters of a range's subtitles


class Answerer(Protocol):
    """The engine, or a framework's model in front of it."""

    def chat(self, messages: Sequence[Message], **options: Any) -> Answer: ...

    def stream(
        self, messages: Sequence[Message], **options: Any
    ) -> Generator[Streamed, None, None]: ...


@dataclass(frozen=True)
class Hit:
    id: str
    segment: Segment
    relevance: float  # from 0 to 1, by its frames or its text


@dataclass(frozen=True)
class Range:
    """Retrieved segments that follow one another in a video."""

    hits: tuple[Hit, ...]

    @property
    def relevance(self) -> float:
        return max(hit.relevance for hit in self.hits)

    @property
    def segment(self) -> Segment:
        lines = (line for hit in self.hits for line in hit.segment.text.splitlines())
        text = "\n".join(line for line, _ in groupby(lines))  # a cue can span two segments
        end_s = max(hit.segment.end_s for hit in self.hits)
        return replace(self.hits[0].segment, end_s=end_s, text=text[:_MOST_TEXT])

    def cite(self, answer: Answer) -> "Cited":
        """An answer that may draw on subtitles is uncalibrated: no profile was fitted on those."""
        if self.segment.text and answer.trace:
            trace = answer.trace.model_copy(update={"had_text": True})
            answer = answer.model_copy(update={"calibrated": False, "trace": trace})
        return Cited(answer, self)

    def conversation(self, question: str) -> list[Message]:
        segment = self.segment
        if not segment.text:
            return [Message("user", [segment.video(), question])]
        # The subtitles get a separate turn, so that the model does not take them for the question.
        said = f'What is said in this video: "{" ".join(segment.text.splitlines())}"'
        return [
            Message("user", [segment.video(), said]),
            Message("assistant", "I have seen the video and read what is said in it."),
            Message("user", question),
        ]


@dataclass(frozen=True)
class Cited:
    """An answer, and the range that it is from. There is none if nothing was relevant."""

    answer: Answer
    source: Range | None

    def metadata(self) -> dict[str, Any]:
        source = self.source
        return self.answer.metadata() | {
            "relevance": source.relevance if source else None,
            "had_text": bool(source and source.segment.text),
            "citations": [source.segment.citation()] if source else [],
        }


class LibraryQuestion:
    """A question and its hits. `get_engine` is called only if one of them is relevant."""

    def __init__(
        self,
        question: str,
        hits: Sequence[Hit],
        sources: SourceOptions,
        get_engine: Callable[[], Answerer],
        options: Mapping[str, Any],
    ) -> None:
        self._question = question
        self._get_engine = get_engine
        self._given = {"on_low_confidence": ON_LOW_CONFIDENCE, **options}
        # They are checked here, since the engine is not asked if nothing is relevant.
        names = self._given.keys() - {"cancel", "on_progress"}
        self._options = Request.parse({name: self._given[name] for name in names})
        self._system = [Message("system", sources.system_prompt)] if sources.system_prompt else []
        relevant = [hit for hit in hits if hit.relevance >= sources.min_relevance]
        self._sure_relevance = _UNSURE_UP_TO * sources.min_relevance
        self._ranges = ranges(relevant)[: sources.max_ranges]

    def answer(self) -> Cited:
        """A less relevant range is asked if it is a close rival, or no answer has been accepted."""
        if not self._ranges:
            return self._not_found()
        asked: list[Cited] = []
        for source in self._ranges:
            if not self._is_rival(source) and any(c.answer.accepted is not False for c in asked):
                break
            try:
                conversation = self._system + source.conversation(self._question)
            except VideoError:
                if not asked:  # a runner-up that has moved does not spoil the answer
                    raise
            else:
                asked.append(source.cite(self._ask(conversation)))
        best = max(asked, key=_support)
        if best.source and self._is_unsure(best.source) and (best.answer.confidence or 0) < _LIKELY:
            return self._not_found()
        return Cited(gate.enforce(best.answer, self._options), best.source)

    def stream(self) -> Generator[Range | Streamed | Cited, None, None]:
        """Yield the cited range, if any, then pieces of text, and last the whole answer."""
        rivals = sum(map(self._is_rival, self._ranges))
        # Text cannot stream while its answer may still lose to a rival or be rejected.
        if rivals != 1 or gate.is_set(self._options) or self._is_unsure(self._ranges[0]):
            cited = self.answer()
            yield from filter(None, (cited.source, cited.answer.text, cited))
            return
        source = self._ranges[0]
        conversation = self._system + source.conversation(self._question)
        yield source
        with closing(self._get_engine().stream(conversation, **self._given)) as items:
            for item in items:
                yield source.cite(item) if isinstance(item, Answer) else item

    def _ask(self, conversation: Sequence[Message]) -> Answer:
        """The caller's `on_low_confidence` applies here, so no callback sees withheld text."""
        try:
            return self._get_engine().chat(conversation, **self._given)
        except LowConfidenceError as error:
            rejected: Answer = error.answer
            return rejected

    def _is_rival(self, source: Range) -> bool:
        return source.relevance >= _RIVAL_SHARE * self._ranges[0].relevance

    def _is_unsure(self, source: Range) -> bool:
        """Ranges with text are exempt, because the confidence cannot judge what is said."""
        return source.relevance < self._sure_relevance and not source.segment.text

    def _not_found(self) -> Cited:
        answer = Answer(
            text=NOT_FOUND,
            tac=None,
            seed=self._options.seed or 0,
            finish_reason="stop",
            usage=Usage(input_tokens=0, cached_input_tokens=0, output_tokens=0),
            candidates=(),
            winner=0,
            times_s=(),
            segment_starts=(),
            accepted=False,
            attempts=0,
        )
        if self._options.on_low_confidence == "raise":
            message = "No segment of the videos is relevant to the question."
            raise LowConfidenceError(message, answer)
        return Cited(answer, None)


def ranges(hits: Sequence[Hit]) -> list[Range]:
    """Join adjacent hits into ranges. Keep the hits' order, which a reranker may have set."""
    runs: list[list[Hit]] = []
    for hit in sorted(hits, key=lambda hit: (hit.segment.file_path, hit.segment.start_s)):
        run = runs[-1] if runs else []
        if (
            run
            and hit.segment.file_path == run[0].segment.file_path
            and hit.segment.start_s <= run[-1].segment.end_s
            and hit.segment.end_s - run[0].segment.start_s <= _LONGEST_RANGE_S
        ):
            run.append(hit)
        else:
            runs.append([hit])
    return [Range(tuple(run)) for run in sorted(runs, key=lambda run: min(map(hits.index, run)))]


def _support(cited: Cited) -> tuple[bool, float]:
    assert cited.source
    confidence = cited.answer.confidence or 0
    return cited.answer.accepted is not False, cited.source.relevance * confidence
