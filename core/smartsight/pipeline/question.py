"""What a call wants to know, in the forms that searching and checking need."""

from dataclasses import dataclass, replace

from smartsight.base.clock import words_around_time
from smartsight.base.threads import result_of
from smartsight.language import replies, words
from smartsight.messages import last_question
from smartsight.models.intent import Form, IntentClassifier, Place
from smartsight.pipeline import support
from smartsight.pipeline.call import Call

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
    is_plain: bool  # its answer may be read off the timeline, and need not be written
    is_denial: bool = False  # `statement` is what it denies

    def affirmed(self, call: Call) -> "Question":
        """A denial is checked by searching for what it denies."""
        if (denied := support.denied_by(call, self.statement)) is None:
            return self
        if self.may_deny:
            return replace(self, form="whether", statement=denied, is_denial=True)
        # The denial may be of a part only, as in "a man without a hat", and the search cannot tell.
        return replace(self, form="throughout")


def understand(call: Call) -> Question:
    text = last_question(call.messages)[-_MOST_CHARACTERS:]
    loading = call.shared.auxiliary.classifier(call.options.text_model)
    choices = call.options.choices or tuple(replies.listed_choices(text))
    classifier = result_of(loading, call.control)
    intent = classifier.intent(words.asked(text) if choices else text)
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
        certainty = intent.forms["whether"] + intent.forms["throughout"]
    asked = words.asked(text)
    is_free = call.task == "answer" and not choices and not call.options.is_constrained
    turns = [message for message in call.messages if message.role == "user"]
    return Question(
        text=text,
        earlier=last_question(turns[:-1])[-_MOST_CHARACTERS:],
        choices=choices,
        form=form,
        certainty=certainty,
        told=intent.told if text else 0,
        place=_place(text, intent.place, classifier),
        may_deny=intent.forms["throughout"] > _MAY_DENY * certainty,
        statement=_as_statement(asked, form) if call.task != "claim" else text,
        is_plain=is_free and certainty >= _SURE_FORM and call.messages[-1].role == "user",
    )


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
