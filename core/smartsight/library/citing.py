"""A question put to retrieved segments: which ranges the model sees, and whose answer counts."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Protocol

from smartsight.answer import Answer, Streamed, Usage
from smartsight.confidence import gate
from smartsight.errors import LowConfidenceError, VideoError
from smartsight.language import replies, words
from smartsight.library.ranges import Hit, Range, ranges
from smartsight.messages import Message
from smartsight.models.intent import Intent
from smartsight.options import LIBRARY_ON_LOW_CONFIDENCE, Request, SourceOptions

_RIVAL_SHARE = 0.8  # of the best relevance: a range this close may be the one that was meant
_UNSURE_UP_TO = 4 / 3  # times `min_relevance`: below this, a match may be an accident
_LIKELY = 0.5  # the confidence that an answer from such a match needs
_SUPPORTED = 0.6  # and one about words, which is above that of a no that no line gives
_MAY_BE = 0.3  # the chance from which a question is treated as one of a sort


class Answerer(Protocol):
    """The engine, or a framework's model in front of it."""

    def chat(self, messages: Sequence[Message], **options: Any) -> Answer: ...

    def stream(self, messages: Sequence[Message], **options: Any) -> Generator[Streamed]: ...


@dataclass(frozen=True)
class Cited:
    """An answer, and the ranges that it is from, best first. It has none if none was relevant."""

    answer: Answer
    sources: tuple[Range, ...] = ()
    evidence: tuple[dict[str, Any], ...] = ()  # the answer's, each with its `file_path`

    @property
    def source(self) -> Range | None:
        return self.sources[0] if self.sources else None

    def metadata(self) -> dict[str, Any]:
        return self.answer.metadata() | {
            "evidence": list(self.evidence),
            "relevance": self.source.relevance if self.source else None,
            "had_text": any(item["source"] != "frames" for item in self.evidence),
            "citations": [source.segment.citation() for source in self.sources],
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
        intent_of: Callable[[str], Intent],
    ) -> None:
        self._question = question
        self._get_engine = get_engine
        self._intent_of = cache(intent_of)
        self._given = {"on_low_confidence": LIBRARY_ON_LOW_CONFIDENCE, **options}
        # They are checked here, since the engine is not asked if nothing is relevant.
        names = self._given.keys() - {"cancel", "on_progress"}
        self._options = Request.parse({name: self._given[name] for name in names})
        self._system = [Message("system", sources.system_prompt)] if sources.system_prompt else []
        relevant = [hit for hit in hits if hit.relevance >= sources.min_relevance]
        self._sure_relevance = _UNSURE_UP_TO * sources.min_relevance
        self._ranges = ranges(relevant)[: sources.max_ranges]

    def answer(self) -> Cited:
        if not self._ranges:
            return self._not_found()
        if together := self._read_together():
            best = self._cite(self._ask(self._conversation(together)), together)
        else:
            best = _best_of(self._ask_each(), self._is_rival)
        if self._is_a_guess(best):
            return self._not_found()
        return replace(best, answer=gate.enforce(best.answer, self._options))

    def stream(self) -> Generator[Range | Streamed | Cited]:
        """Yield the cited ranges, then pieces of text, and last the whole answer."""
        if not self._can_stream():
            cited = self.answer()
            yield from filter(None, (*cited.sources, cited.answer.text, cited))
            return
        conversation = self._conversation(self._ranges[:1])
        yield self._ranges[0]
        with closing(self._get_engine().stream(conversation, **self._given)) as items:
            for item in items:
                yield self._cite(item, self._ranges[:1]) if isinstance(item, Answer) else item

    def _can_stream(self) -> bool:
        """Not while its answer may still lose to another, be rejected, or turn out a guess."""
        if sum(map(self._is_rival, self._ranges)) != 1 or gate.is_set(self._options):
            return False
        best, *others = self._ranges
        if best.relevance < self._sure_relevance or best.segment.all_text:
            return False
        return not others or self._intent_of(self._question).forms["whether"] < _MAY_BE

    def _read_together(self) -> list[Range]:
        """The ranges for a question about words, whose answer may join the lines of several."""
        if not self._ranges[0].segment.all_text or self._intent_of(self._question).told < _MAY_BE:
            return []
        return [s for s in self._readable() if s.segment.all_text]

    def _ask_each(self) -> list[Cited]:
        """A less relevant range is asked if it is a close rival, or nothing has been found yet."""
        asked: list[Cited] = []
        for source in self._readable():
            is_settled = any(map(_is_a_find, asked))
            if is_settled and not self._is_rival(source):
                break
            asked.append(self._cite(self._ask(self._conversation([source])), [source]))
        return asked

    def _readable(self) -> Iterator[Range]:
        """A runner-up that has moved does not spoil the answer."""
        yield self._ranges[0]
        for source in self._ranges[1:]:
            with suppress(VideoError):
                source.video()
                yield source

    def _conversation(self, sources: Sequence[Range]) -> list[Message]:
        videos = [source.video() for source in sources]
        return [*self._system, Message("user", [*videos, self._question])]

    def _cite(self, answer: Answer, shown: Sequence[Range]) -> Cited:
        """Of several ranges, it cites those whose lines have the answer's new words."""
        added = {words.stem(word.text) for word in words.new_words(answer.text, self._question)}
        used = [item.video for item in answer.evidence if added & words.stems(item.text)]
        cited = dict.fromkeys(used or [item.video for item in answer.evidence[:1]] or [0])
        evidence = [
            item.metadata() | {"file_path": shown[item.video].segment.file_path}
            for item in answer.evidence
            if item.video in cited
        ]
        return Cited(answer, tuple(shown[video] for video in cited), tuple(evidence))

    def _ask(self, conversation: Sequence[Message]) -> Answer:
        """The caller's `on_low_confidence` applies here, so no callback sees withheld text."""
        try:
            return self._get_engine().chat(conversation, **self._given)
        except LowConfidenceError as error:
            rejected: Answer = error.answer
            return rejected

    def _is_rival(self, source: Range) -> bool:
        return source.relevance >= _RIVAL_SHARE * self._ranges[0].relevance

    def _is_a_guess(self, cited: Cited) -> bool:
        """An unlikely answer that no line supports, or that is from a barely relevant range."""
        confidence, trace = cited.answer.confidence or 0, cited.answer.trace
        if _lacks_it(cited):
            return True
        # In a video without speech, only the frames can answer, and the confidence says so.
        has_words = trace and (trace.grounds.by_words or cited.sources[0].segment.text)
        if trace and has_words and trace.grounds.told >= 0.5:
            return confidence < _SUPPORTED
        return cited.sources[0].relevance < self._sure_relevance and confidence < _LIKELY

    def _not_found(self) -> Cited:
        answer = Answer(
            text=gate.NOT_FOUND,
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
        return Cited(answer)


def _best_of(asked: Sequence[Cited], is_rival: Callable[[Range], bool]) -> Cited:
    """A thing that one range shows is there, however sure another range is that it lacks it."""
    yeses = [
        cited
        for cited in asked
        if _says(cited, 1)
        and (is_rival(cited.sources[0]) or gate.is_likely(cited.answer.confidence))
    ]
    best, *others = sorted(yeses or asked, key=_support, reverse=True)
    # Each range that gives the same answer is cited.
    same = [c for c in others if c.answer.accepted is not False and _agree(c.answer, best.answer)]
    sources = tuple(source for cited in (best, *same) for source in cited.sources)
    return Cited(best.answer, sources, tuple(e for cited in (best, *same) for e in cited.evidence))


def _is_a_find(cited: Cited) -> bool:
    return cited.answer.accepted is not False and not _says(cited, 0) and not _lacks_it(cited)


def _lacks_it(cited: Cited) -> bool:
    """Whether the range lacks a thing that the question presumes."""
    return bool(cited.answer.trace and cited.answer.trace.missing)


def _says(cited: Cited, verdict: int) -> bool:
    answer = cited.answer
    if answer.kind != "yes_no" or answer.trace is None:
        return False
    return (answer.winner if answer.trace.said is None else answer.trace.said) == verdict


def _agree(one: Answer, other: Answer) -> bool:
    return replies.plain(one.text) == replies.plain(other.text)


def _support(cited: Cited) -> tuple[bool, bool, float]:
    confidence = cited.answer.confidence or 0
    is_accepted = cited.answer.accepted is not False
    return not _lacks_it(cited), is_accepted, cited.sources[0].relevance * confidence
