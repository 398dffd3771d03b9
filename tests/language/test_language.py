import pytest

from smartsight.language import replies, statements, words


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("Yes.", True),
        ("**yes** it is", True),
        ("No", False),
        ("No it is blue", False),
        ("Answer: No.", False),
        ("It looks warm, so the answer is yes.", True),
        ("<think>No idea</think><answer>Yes</answer>", True),
        ("The video does not show enough to tell.", None),
        ("The dog is chasing the man.", None),
        ("No one is there.", None),
        ("Yesterday.", None),
        ("", None),
    ],
)
def test_verdict(reply, verdict):
    assert replies.verdict(reply) is verdict


@pytest.mark.parametrize(
    "question",
    [
        "Which?\nA. a cat\nB. a dog\nAnswer with a letter.",
        "Which?\r\n(A) a cat\r\n(B) a dog\r\n",
        "Which? A) a cat, B) a dog",
        "Plan A. Which?" + replies.offer(["a cat", "a\ndog"]),
    ],
)
def test_listed_choices(question):
    assert replies.listed_choices(question) == ["a cat", "a dog"]


def test_one_letter_is_no_list():
    assert replies.listed_choices("What is plan A. about?") == []
    assert replies.listed_choices("A. Is there a dog?\nB. Is there a cat?") == []


def test_a_request_with_no_question_mark_is_kept_whole():
    request = "Look at the clip. Pick the animal that is not shown."
    assert words.asked(replies.without_choices(request + replies.offer(["a", "b"]))) == request


def test_a_denial_does_not_agree_with_what_it_denies():
    assert words.assertions("No dogs, but a cat.") == {"not dog", "cat"}


def test_an_alternative_that_the_question_offered_is_claimed():
    [word] = words.claimed_words("The light is off.", "Is the light on or off?")
    assert word.text == "off"


@pytest.mark.parametrize(
    ("reply", "index"),
    [
        ("B", 1),
        ("Answer: B", 1),
        ("(B) a dog", 1),
        ("A dog.", 1),
        ("A. a cat", 0),
        ("It barks. The answer is B.", 1),
        ("A bird flies", None),
        ("C", None),
    ],
)
def test_chosen(reply, index):
    assert replies.chosen(reply, ["a cat", "a dog"]) == index


def test_content_words_keep_their_places():
    text = "The video shows 2 men\u2019s Dogs; they don't run."
    found = words.content_words(text)
    assert [word.text for word in found] == ["two", "men", "dogs", "run"]
    assert [text[word.start : word.end] for word in found] == ["2", "men", "Dogs", "run"]


def test_words_that_the_question_supplied_are_not_claimed():
    claimed = words.claimed_words("The man holds a guitar.", "What is the man holding?")
    assert [word.text for word in claimed] == ["guitar"]


def test_sentences():
    text = " Dr. Li waves at 3.5 s. He sits!\n\n1. Then J. Doe leaves\n42"
    found = words.sentences(text)
    assert [s.text for s in found] == [
        "Dr. Li waves at 3.5 s.",
        "He sits!",
        "Then J. Doe leaves",
        "42",
    ]
    assert all(text[s.start : s.end] == s.text for s in found)
    assert [len(words.sentences(text)) for text in ("3.", "a cat sits. a dog flies.")] == [1, 2]


@pytest.mark.parametrize(
    ("verb", "form"), [("carry", "carries"), ("play", "plays"), ("wash", "washes"), ("have", "has")]
)
def test_a_verb_takes_over_from_does(verb, form):
    parts = [("aux", "Does "), ("subject", "he "), ("verb", f"{verb} "), ("", "it?")]
    assert statements.as_statement(parts) == f"He {form} it."


def test_a_place_keeps_the_word_that_says_where():
    question = "Where is the cat?"
    assert words.assertions("The cat is under the table.", question) == {"cat", "under tabl"}
    assert words.assertions("On the table.", question) == {"on tabl"}
    assert words.assertions("A cup is on the table.", "What is on the table?") == {"cup", "tabl"}
