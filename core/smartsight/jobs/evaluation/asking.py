"""One labelled question, asked in each way and graded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import Event
from typing import Any

from smartsight.answer import Answer, Candidate
from smartsight.confidence.rules import is_short
from smartsight.engine import SmartSight
from smartsight.jobs.engines import LazyEngine, seed_for
from smartsight.jobs.evaluation import rivals
from smartsight.jobs.evaluation.grading import DEFAULT_TAGGER, Grader
from smartsight.jobs.evaluation.items import DESCRIBE, Item
from smartsight.jobs.evaluation.records import Grade, Record, Rival, Word
from smartsight.language import replies
from smartsight.media import Image, Video
from smartsight.media.sources import without_credentials
from smartsight.messages import Message
from smartsight.scoring import Tac, best_candidate

_REASON = "Think it through step by step, then end with 'Answer:' and {}."
# The columns of the paper's table 4 that choose among samples.
_SCORES: dict[str, Callable[[Tac, Tac], float]] = {
    "frame entropy": lambda whole, _: whole.frame,
    "segment entropy": lambda whole, _: whole.segment,
    "TAC": lambda whole, _: whole.score,
    "TAC, early stop": lambda _, early: early.score,
}
_FEWER_SAMPLES = 2, 5, 10, 20, 40  # for the paper's scaling in N


@dataclass(frozen=True)
class Plan:
    compare: bool = True  # also run the other ways of decoding, which doubles the time
    chain_of_thought: bool = False  # for choices and yes or no
    tagger: str = DEFAULT_TAGGER
    rivals: str | None = None  # also run VCD, TCD and DINO-HEAL, the last with this DINOv2


def ask(lazy: LazyEngine, video: Video, item: Item, cancel: Event, plan: Plan) -> Record:
    engine = lazy.engine
    grader = Grader(item, plan.tagger)
    seed = seed_for(item.id, engine.options)
    options: dict[str, Any] = {"seed": seed, "on_low_confidence": "flag", "cancel": cancel}
    options["max_new_tokens"] = item.max_new_tokens or engine.options.max_new_tokens
    shown: list[Video | Image] = [video]
    if item.last_frame:
        shown.append(Image(video.sample(1, phase=1 - 1e-9).pixels[0]))
    constrained = bool(item.choices) and not plan.chain_of_thought
    said: int | None
    if item.claim is not None:
        answer = engine.verify(video, item.claim, all_signals=True, **options).answer
        said = int((answer.confidence or 0) >= 0.5)
        greedy = int(answer.signals["self_check"] > 0)
        grade = Grade(right=said == item.truth)
        methods = {"greedy": Grade(right=greedy == item.truth), "default": grade}
    else:
        prompt = (item.question or "") if constrained else _prompt(item, plan)
        choices = item.choices if constrained else ()
        messages = [Message("user", [*shown, prompt])]
        answer = engine.chat(messages, choices=choices, all_signals=True, **options)
        said = grader.said(answer.text)
        grade = grader.grade(answer.text)
        texts = _greedy_among(answer, engine, constrained)
        if plan.compare:
            texts = _other_methods(engine, shown, _prompt(item, plan), options)
        if plan.rivals:
            texts |= _rival_methods(engine, shown, _prompt(item, plan), options, plan.rivals)
        methods = {name: grader.grade(text) for name, text in texts.items()} | {"default": grade}
    assert answer.confidence is not None
    is_open = item.kind == "open" and answer.kind == "open"
    return Record(
        id=item.id,
        digest=item.digest(),
        clip=without_credentials(item.video),
        trace=answer.trace,
        task=item.task or item.kind,
        asked_as=item.kind,
        truth=item.truth,
        said=said,
        grade=grade,
        alternatives=[alternative.signals for alternative in answer.alternatives],
        picked_by_profile=constrained and engine.options.selection == "auto",
        words=_words(answer, grader) if answer.kind == "open" else [],
        candidates=[
            _rival(c, grader) for c in answer.candidates if is_open and "image_text" in c.signals
        ],
        methods=methods,
        **answer.model_dump(
            include={"text", "kind", "confidence", "calibrated", "attempts", "accepted", "signals"}
        ),
    )


def _prompt(item: Item, plan: Plan) -> str:
    question = item.question or DESCRIBE
    if not plan.chain_of_thought or item.kind == "open":
        return question + (replies.offer(item.choices) if item.choices else "")
    if item.choices:
        return question + replies.offer(item.choices, _REASON.format("the letter"))
    return f"{question}\n{_REASON.format('yes or no')}"


def _greedy_among(answer: Answer, engine: SmartSight, constrained: bool) -> dict[str, str]:
    """Return the greedy answer if it is already among the candidates."""
    if constrained:
        return {"greedy": max(answer.candidates, key=lambda choice: choice.logprobs).text}
    # An open answer's greedy rival may have been stopped early, and is graded as it was compared.
    is_greedy = engine.options.selection == "auto" and answer.kind != "open" and answer.winner == 0
    return {"greedy": answer.candidates[0].text} if is_greedy else {}


def _other_methods(
    engine: SmartSight, shown: Sequence[Video | Image], prompt: str, options: dict[str, Any]
) -> dict[str, str]:
    """One batch of whole answers, the greedy one and N samples, serves every method."""
    options = options | {"min_confidence": None, "min_tac": None, "choices": ()}
    count = engine.options.num_candidates + 1
    greedy, *samples = engine.candidates([Message("user", [*shown, prompt])], count, **options)
    texts = {"greedy": greedy.text, "random sample": samples[0].text}
    logprobs = [sum(sample.logprobs) for sample in samples]
    for name, score in _SCORES.items():
        scores = [score(s.tac, s.early_tac) for s in samples if s.tac and s.early_tac]
        texts[name] = samples[best_candidate(scores, logprobs)].text
    early = [sample.early_tac.score for sample in samples if sample.early_tac]
    for size in (size for size in _FEWER_SAMPLES if size < len(samples)):
        best = best_candidate(early[:size], logprobs[:size])
        texts[f"TAC, early stop, N={size}"] = samples[best].text
    options["temperature"] = 0
    blind = engine.chat([Message("user", prompt)], **options)
    return texts | {"no video": blind.text}


def _rival_methods(
    engine: SmartSight,
    shown: Sequence[Video | Image],
    prompt: str,
    options: dict[str, Any],
    saliency_model: str,
) -> dict[str, str]:
    messages = [Message("user", [*shown, prompt])]
    # They are no part of the engine, so they have no public call.
    calls = {name: engine._call(messages, options | {"choices": ()}) for name in rivals.METHODS}
    return {name: rivals.answer_by(name, call, saliency_model) for name, call in calls.items()}


def _words(answer: Answer, grader: Grader) -> list[Word]:
    spans = [span for span in answer.spans if span.level == "word"]
    return [
        Word(text=span.text, supported=supported, confidence=span.confidence, signals=span.signals)
        for span, supported in zip(spans, grader.supported([s.text for s in spans]), strict=True)
    ]


def _rival(candidate: Candidate, grader: Grader) -> Rival:
    assert candidate.early_tac
    return Rival(
        text=candidate.opening,
        short=is_short(len(candidate.token_ids), candidate.finish_reason is not None),
        signals=candidate.signals | {"tac": candidate.early_tac.score},
        grade=grader.grade(candidate.opening),
    )
