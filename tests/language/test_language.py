import pytest

from smartsight.language import replies, words


@pytest.mark.parametrize(
    ("question", "reply", "verdict"),
    [
        ("Is it red?", "Yes.", True),
        ("Is it red?", "**yes** it is", True),
        ("Is it red?", "No", False),
        ("Is it red?", "No it is blue", False),
        ("Is it red?", "Answer: No.", False),
        ("Is it red?", "It looks warm, so the answer is yes.", True),
        ("Is it red?", "<think>No idea</think><answer>Yes</answer>", True),
        ("Look closely. Is there a dog?", "The video doesn\u2019t show a dog.", False),
        ("Is there a dog?", "There is a dog in the video.", True),
        ("Is there a dog?", "There is no dog.", False),
        ("Is there a dog or a cat?", "Yes.", True),
        ("Is it red?", "It is blue.", None),
        ("Is the light on?", "The light is off.", None),
        ("Is he riding a bike?", "He is riding a bike without a helmet.", None),
        ("Is the room empty?", "There is no one in the room.", None),
        ("Can you describe it?", "Yes, a man is cooking.", None),
        ("Is there a dog, and what colour is it?", "Yes, a green one.", None),
        ("What number is on the shirt?", "No. 7", None),
        ("Is it red or blue?", "It is not red.", None),
        ("Can you describe it?", "A man who is not smiling.", None),
        ("Who is there?", "No one is there.", None),
        ("When?", "Yesterday.", None),
        ("Is it red?", "", None),
    ],
)
def test_verdict(question, reply, verdict):
    assert replies.verdict(question, reply) is verdict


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


@pytest.mark.parametrize(
    ("question", "choice", "seen"),
    [
        ("Which is shown?", "a dog", True),
        ("Which is not shown at 2.5 s by Dr. Li?", "a dog", False),
        ("Which statement is false?", "a dog", False),
        ("What happens first?", "a dog", False),
        ("Which is shown?", "None of these", False),
    ],
)
def test_whether_presence_decides_a_choice(question, choice, seen):
    assert replies.asks_what_is_seen(question, ["a cat", choice]) == seen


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
