"""What a call wants to know, in the forms that searching and checking need."""

from dataclasses import dataclass, replace

from smartsight.base.clock import words_around_time
from smartsight.language import replies, words
from smartsight.messages import has_earlier_turns, last_question
from smartsight.models.intent import Form, Intent, IntentClassifier, Place
from smartsight.pipeline import support
from smartsight.pipeline.call import Call
from smartsight.trace import Sort

_SURE_FORM = 0.6  # below this, the model writes the answer itself
_MAY_DENY = 0.15
_BY_A_TIME = "at", "after", "before"
_MOST_CHARACTERS = 1000  # a prompt's question comes at its end
# So many opening words make a statement into a question: "Does", and "When does".
_OPENING_WORDS: dict[Form, int] = {"whether": 1, "throughout": 1, "when": 2, "duration": 3}


@dataclass(frozen=True)
class Question:
    text: str
    earlier: str  # the user's question before it, which a follow-up leans on
    choices: tuple[str, ...]
    form: Form
    certainty: float  # of the form
    told: float  # the chance that the answer is in words, and not in the picture
    place: Place
    may_deny: bool
    statement: str  # the thing that it asks about, as near to a statement as it can be put
    is_restated: bool  # that is a whole statement
    is_plain: bool  # its answer may be read off the timeline, and need not be written
    sort: Sort = "presence"
    wants_more: bool = False  # than a yes or a no
    leans: bool = False  # on an earlier turn
    are_choices_things: bool = False
    presumed: tuple[str, ...] = ()
    is_denial: bool = False  # `statement` is what it denies

    @property
    def is_whether(self) -> bool:
        return self.form in ("whether", "throughout")

    def affirmed(self, call: Call) -> Question:
        """A denial is checked by searching for what it denies."""
        if not self.may_deny and self.sort != "absence":
            return self
        if (denied := support.denied_by(call, self.statement)) is None:
            return self
        if self.may_deny:
            return replace(self, form="whether", statement=denied, is_denial=True, sort="presence")
        # The denial may be of a part only, as in "a man without a hat", and the search cannot tell.
        return replace(self, form="throughout")


def understand(call: Call) -> Question:
    text = last_question(call.messages)[-_MOST_CHARACTERS:]
    choices = call.options.choices or tuple(replies.listed_choices(text))
    classifier = call.classifier
    stem = replies.without_choices(text).strip()
    asked = words.asked(stem)
    intent = classifier.intent(asked if choices else text)
    if choices and intent.sort == "general" and asked != stem:  # as in "One is missing. Which?"
        intent = classifier.intent(stem)
    allowed = list(intent.forms)
    if call.task != "answer":
        allowed = ["whether", "throughout"]
    elif not text:
        allowed = ["whole"]
    elif choices:
        allowed = ["detail", "whole"]
    form = max(allowed, key=lambda form: intent.forms[form])
    certainty = intent.forms[form]
    if form in ("whether", "throughout"):
        certainty = _chance_of_whether(intent)
    is_free = call.task == "answer" and not choices and not call.options.is_constrained
    is_plain = is_free and certainty >= _SURE_FORM and call.messages[-1].role == "user"
    is_whether = form in ("whether", "throughout")
    is_open = is_free and form in ("detail", "whole") and intent.told < 0.5
    statement = text if call.task == "claim" else None
    if statement is None and form in _OPENING_WORDS:
        statement = classifier.as_statement(asked)
    # The question is then judged exactly as its claim would be.
    judged = (
        classifier.intent(statement) if statement and is_whether and statement != text else intent
    )
    if is_whether:
        form = "throughout" if judged.forms["throughout"] > judged.forms["whether"] else "whether"
    turns = [message for message in call.messages if message.role == "user"]
    return Question(
        text=text,
        earlier=last_question(turns[:-1])[-_MOST_CHARACTERS:],
        choices=choices,
        form=form,
        certainty=certainty,
        told=intent.told if text else 0,
        place=_place(text, intent.place, classifier),
        may_deny=judged.forms["throughout"] > _MAY_DENY * _chance_of_whether(judged),
        statement=statement or _as_statement(asked, form),
        is_restated=statement is not None,
        is_plain=is_plain and not (is_whether and intent.wants_more),
        sort=_sort(intent if intent.sort == "foreign" else judged, choices) if text else "general",
        wants_more=intent.wants_more,
        leans=intent.may_lean and has_earlier_turns(call.conversation),
        are_choices_things=bool(choices) and classifier.are_things(choices),
        presumed=tuple(classifier.presumed(asked)) if is_open and not intent.wants_more else (),
    )


def _chance_of_whether(intent: Intent) -> float:
    return intent.forms["whether"] + intent.forms["throughout"]


def _sort(intent: Intent, choices: tuple[str, ...]) -> Sort:
    if intent.sort == "second":
        return "last" if len(choices) == 2 else "sequence"
    # If it did ask what is absent, the choice that is seen best would be surely wrong.
    is_risky = bool(choices) and intent.may_be_absence and intent.sort in ("general", "presence")
    return "unknown" if is_risky else intent.sort


def _place(text: str, place: Place, classifier: IntentClassifier) -> Place:
    """In a whole sentence, the one word that tells "at" from "after" is easily outweighed."""
    if place in _BY_A_TIME and (phrase := words_around_time(text)):
        place = classifier.intent(phrase).place
        return place if place in _BY_A_TIME else "elsewhere"
    return place if text else "anywhere"


def _as_statement(asked: str, form: Form) -> str:
    """Without its opening words, a question reads to the models as a statement: "the man fall"."""
    rest = asked.rstrip("? ").split()[_OPENING_WORDS.get(form, 0) :]
    return f"{' '.join(rest)}." if asked.endswith("?") and rest else asked
