"""From saved records to a profile, and to figures that the fit has not seen."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from smartsight.confidence.assess import assess
from smartsight.confidence.fit import Example, binary, fit_formula
from smartsight.confidence.odds import open_signals
from smartsight.confidence.profile import (
    Formula,
    Profile,
    completed,
    family_of,
    general,
    profile_for,
)
from smartsight.confidence.rules import COMPARED_TOKENS, Rule, by_rule
from smartsight.errors import InputError
from smartsight.jobs.evaluation.records import Grade, Header, Record
from smartsight.trace import Kind, Signals, Sort, Trace

MIN_EXAMPLES = 30
FOLDS = 10
_MIN_OF_A_SORT = 15
_MOST_EXCESS = 0.1  # of mean confidence over accuracy


def survey_profile(rule: Rule = "support") -> Profile:
    """Return a profile under which candidates run far enough to compare every rule."""
    return general().model_copy(update={"rule": rule, "compared_tokens": COMPARED_TOKENS})


def fit(header: Header, records: Sequence[Record], source: str = "") -> Profile:
    """Fit a profile. It keeps the records' rule, because the formulas hold only for that rule."""
    profile = _fit(header, records, MIN_EXAMPLES).model_copy(update={"source": source})
    if not profile.formulas.keys() - {"word"}:
        reasons = " ".join(unused_rows(records)) or "There are no rows."
        raise InputError(f"Too few labels to fit any kind of answer. {reasons}")
    return completed(profile)


def fit_unlabelled(header: Header, records: Sequence[Record]) -> Profile:
    """Fit a profile to the rows that `unlabelled.py` constructs."""
    plain = [_without_style(record) for record in records]
    profile = _fit(header, plain, MIN_EXAMPLES)
    formulas = {
        kind: formula.model_copy(update={"is_unlabelled": True})
        for kind, formula in profile.formulas.items()
    }
    if not formulas:
        raise InputError(f"Too few rows to fit. {' '.join(unused_rows(records))}")
    source = "The model's own captions, and drawn scenes"
    # No open answer was graded, so they are chosen as without a profile.
    as_before = general().model_dump(include={"rule", "compared_tokens"})
    return profile.model_copy(update={"formulas": formulas, "source": source} | as_before)


def _without_style(record: Record) -> Record:
    """The true statements are in the model's own words, so fluency would give them away."""

    def kept(signals: Signals, names: Sequence[str]) -> Signals:
        return {name: signals[name] for name in names if name in signals}

    of_choices = "self_check", "image_text", "token_logprob"
    alternatives = [kept(signals, of_choices) for signals in record.alternatives]
    signals = kept(record.signals, ["self_check"])
    return record.model_copy(update={"signals": signals, "alternatives": alternatives})


def fitted_kinds(records: Sequence[Record]) -> list[Kind]:
    return [kind for kind in get_args(Kind) if not _why_not_fitted(_of_kind(records, kind))]


def unused_rows(records: Sequence[Record]) -> list[str]:
    """A sentence for each reason why some rows play no part in a fit."""
    reasons = []
    for kind in dict.fromkeys(record.asked_as for record in records):
        others = [r for r in records if r.asked_as == kind and r.kind != kind]
        if others:
            reasons.append(
                f"{kind}: {len(others)} rows do not count, as their answers are of another kind "
                f"(row {others[0].id}: {others[0].text[:60]!r})."
            )
        if (rows := _of_kind(records, kind)) and (cause := _why_not_fitted(rows)):
            reasons.append(f"{kind}: {len(rows)} rows do not count, as {cause}.")
    return reasons


def _why_not_fitted(rows: Sequence[Record]) -> str:
    if len(rows) < MIN_EXAMPLES:
        return f"a kind needs {MIN_EXAMPLES}"
    if len({row.grade.right if row.kind == "open" else row.truth for row in rows}) == 1:
        return "all have the same outcome, and a fit needs different ones"
    return ""


def _of_kind(records: Sequence[Record], kind: str) -> list[Record]:
    return [record for record in records if record.kind == kind and record.asked_as == kind]


def _judged_as(records: Sequence[Record], kind: str) -> list[Record]:
    return [r for r in records if r.kind == r.asked_as and r.as_trace().judged_as == kind]


def cross_validate(header: Header, records: Sequence[Record]) -> list[Record]:
    """Judge each record by a profile whose signals, weights and rule never saw its clip."""
    clips = list(dict.fromkeys(record.clip for record in records))
    folds = dict(zip(clips, np.random.default_rng(0).permutation(len(clips)) % FOLDS, strict=True))
    judged = []
    for fold in set(folds.values()):
        seen = [record for record in records if folds[record.clip] != fold]
        profile = completed(_fit(header, seen, MIN_EXAMPLES // 2))
        profile = profile.model_copy(update={"rule": best_rule(header, seen, MIN_EXAMPLES // 2)})
        judged += [rejudge(r, profile) for r in records if folds[r.clip] == fold]
    places = {record.id: place for place, record in enumerate(records)}
    return sorted(judged, key=lambda record: places[record.id])


def rejudge(record: Record, profile: Profile) -> Record:
    """The record as it would have been, had the question been answered under this profile."""
    trace = record.as_trace()
    if record.trace is None:  # its run's header is the profile's
        trace = trace.model_copy(update={"weights": profile.weights, "settings": profile.settings})
    assessment = assess(trace, profile)
    record = record.model_copy(deep=True)
    record.confidence = assessment.confidence
    if record.kind == "claim":
        record.said = int(assessment.confidence >= 0.5)
    elif record.picked_by_profile:
        record.said = assessment.choice
        record.signals = assessment.signals
    elif record.kind == "open":
        chances = [span.confidence for span in assessment.spans if span.level == "word"]
        for word, chance in zip(record.words, chances, strict=True):
            word.confidence = chance
        if record.candidates:
            record.methods["greedy, as compared"] = record.candidates[0].grade
            record.methods["fitted rule, as compared"] = _pick(record, profile.rule)
    if record.asked_as != "open":
        record.grade = record.methods["default"] = Grade(right=record.said == record.truth)
    return record


def _fit(header: Header, records: Sequence[Record], minimum: int) -> Profile:
    formulas: dict[Any, Formula] = {}

    def add(kind: str, examples: Sequence[Example]) -> None:
        if len(examples) >= minimum and len({example.truth for example in examples}) > 1:
            formulas[kind] = fit_formula(examples)

    def of(kind: str) -> list[Record]:
        # These are not judged by how well their signals speak for them.
        rows = _judged_as(records, kind)
        return [row for row in rows if not _is_turned_round(row.as_trace())]

    add("choice", [Example(r.alternatives, r.truth or 0) for r in of("choice")])
    for kind in ("yes_no", "claim"):
        add(kind, [binary(r.signals, bool(r.truth)) for r in of(kind)])
    words = [word for r in of("open") if r.has_references for word in r.words]
    add("word", [binary(word.signals, word.supported) for word in words])
    word_formula = formulas.get("word") or profile_for(header.weights, None).formula("word")
    answers = [binary(open_signals(r.as_trace(), word_formula), r.grade.right) for r in of("open")]
    add("open", answers)
    profile = Profile(
        **header.model_dump(include={"model", "weights", "settings", "encoder", "compared_tokens"}),
        rule=header.rule,
        longest_answer=max((len(record.words) for record in of("open")), default=0),
        formulas=formulas,
    )
    sorts = {
        k: _earned(k, _judged_as(records, k), profile) for k in get_args(Kind) if k in formulas
    }
    return profile.model_copy(update={"sorts": sorts})


def _is_turned_round(trace: Trace) -> bool:
    is_absent_choice = trace.kind == "choice" and trace.sort == "absence"
    return is_absent_choice or trace.grounds.is_denial or bool(trace.grounds.order)


def _earned(kind: Kind, rows: Sequence[Record], profile: Profile) -> tuple[Sort, ...]:
    """The sorts with enough rows, on which the formula is no surer than it is right."""
    by_sort = defaultdict(list)
    for row in rows:
        by_sort[family_of(row.as_trace().sort)].append(row)
    trusting = completed(profile).model_copy(update={"sorts": {kind: tuple(by_sort)}})
    earned = []
    for sort, some in by_sort.items():
        excess = [_sureness(r) - r.grade.right for r in (rejudge(r, trusting) for r in some)]
        noise = np.std(excess) / np.sqrt(len(some))
        if len(some) >= _MIN_OF_A_SORT and np.mean(excess) <= _MOST_EXCESS + noise:
            earned.append(sort)
    return tuple(sorted(earned))


def _sureness(record: Record) -> float:
    """A claim's confidence is that it holds, so a low one is a sure verdict too."""
    chance = record.confidence
    return max(chance, 1 - chance) if record.kind == "claim" else chance


def best_rule(header: Header, records: Sequence[Record], minimum: int = MIN_EXAMPLES) -> Rule:
    """Pick the rule with the best word F1 less one standard error, so that greedy decoding wins
    unless another is clearly better. With too few rows, keep the model's default rule."""
    if not header.compared_tokens or header.settings.selection != "auto":
        return header.rule  # the candidates did not run far enough to tell
    records = [record for record in records if record.candidates and record.has_references]

    def assured_gain(rule: Rule) -> float:
        gains = np.array([_pick(r, rule).f1 - r.candidates[0].grade.f1 for r in records])
        return float(gains.mean() - gains.std() / np.sqrt(len(gains)))

    rules: tuple[Rule, ...] = get_args(Rule)
    if len(records) < minimum:
        return profile_for(header.weights, None).rule
    return max(rules, key=assured_gain)


def _pick(record: Record, rule: Rule) -> Grade:
    rivals = record.candidates
    short = [rival.short for rival in rivals]
    signals = {name: [rival.signals[name] for rival in rivals] for name in rivals[0].signals}
    return rivals[by_rule(rule, short, signals)].grade
