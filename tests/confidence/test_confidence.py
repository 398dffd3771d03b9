"""Signals, kinds of answer and profiles, on tiny models."""

import json
import pickle
import shutil

import numpy as np
import pytest
import torch
import transformers as hf
from scipy.special import expit, softmax

from helpers import clips
from smartsight import InputError, Message, SmartSight, Video
from smartsight.confidence import profile as profiles
from smartsight.language import replies

ANIMALS = ["a cat", "a dog", "an owl"]


def next_logprobs(reference, messages, reply=""):
    """The stock model's log-probabilities for each token of `reply` and the one after."""
    reference.prepare(messages, 8)
    token_ids = reference.processor.tokenizer.encode(reply, add_special_tokens=False)
    return lambda text: reference.trace(
        [*token_ids, *reference.processor.tokenizer.encode(text, add_special_tokens=False)]
    ).logprobs[len(token_ids) :]


def gap(reference):
    return "" if reference.prompt_text[-1].isspace() else " "


def test_choices_have_the_stock_models_letter_probabilities(family_engine, reference, clip):
    answer = family_engine.ask(clip, "Which?", choices=ANIMALS)
    messages = clips.turn(clip, "Which?" + replies.offer(ANIMALS))
    reference.prepare(messages, 8)
    logprobs = next_logprobs(reference, messages, f"{gap(reference)}Answer: ")
    wanted = [logprobs(letter)[0] for letter in "ABC"]
    assert [c.logprobs[0] for c in answer.candidates] == pytest.approx(wanted, abs=1e-3)
    assert (answer.text, answer.kind) == (ANIMALS[wanted.index(max(wanted))], "choice")
    assert sum(choice.confidence for choice in answer.alternatives) == pytest.approx(1)


def test_a_claims_signals_are_the_stock_models(family_engine, reference, clip, profile):
    signals = family_engine.verify(clip, "it moves.", all_signals=True, **profile()).answer.signals
    check = 'Does this video show "it moves"? Please answer yes or no.'
    logprobs = next_logprobs(reference, clips.turn(clip, check))
    yes, no = (torch.tensor([logprobs(c)[0] for c in pair]).logsumexp(0) for pair in ("yY", "nN"))
    assert signals["self_check"] == pytest.approx(float(yes - no), abs=1e-3)
    logprobs = next_logprobs(reference, clips.turn(clip, "Describe the video in one sentence."))
    least = min(logprobs(f"{gap(reference)}It moves")[1:])
    assert signals["plausibility"] == pytest.approx(min(least, -8), abs=1e-3)


def test_the_second_opinion_is_the_stock_encoders(engine, encoder, clip, profile):
    verdict = engine.verify(clip, "it moves", **profile(claim={"image_text": 1}))
    model, processor = (c.from_pretrained(encoder) for c in (hf.AutoModel, hf.AutoProcessor))
    pictures = list(Video(clip).sample(8).thumbnails())
    inputs = processor(
        pictures, ["it moves"], padding="max_length", max_length=64, return_tensors="pt"
    )
    output = model(inputs["input_ids"], inputs["pixel_values"])
    cosine = torch.cosine_similarity(output.image_embeds.mean(0), output.text_embeds[0], dim=0)
    wanted = (cosine * model.logit_scale.exp() + model.logit_bias).sigmoid().item()
    assert verdict == pytest.approx(wanted, abs=1e-4)
    assert (verdict.metadata()["kind"], verdict.metadata()["calibrated"]) == ("claim", True)
    assert pickle.loads(pickle.dumps(verdict)).answer == verdict.answer


def test_a_profile_picks_the_choice_and_tac_keeps_the_models_own(engine, clip, profile):
    plain = engine.ask(clip, "Which?", choices=ANIMALS)
    options = profile(choice={"token_logprob": -1})
    picked = engine.ask(clip, "Which?", choices=ANIMALS, **options)
    chances = softmax([-candidate.logprobs[0] for candidate in plain.candidates])
    assert (picked.winner, picked.confidence) == (chances.argmax(), pytest.approx(chances.max()))
    paper = engine.ask(clip, "Which?", choices=ANIMALS, **options | {"selection": "tac"})
    assert (paper.text, paper.confidence) == (plain.text, pytest.approx(chances.min()))


def test_a_choice_streams_in_one_piece(engine, clip):
    *pieces, answer = engine.stream(clips.turn(clip), choices=ANIMALS)
    assert pieces == [answer.text]


def test_choices_work_without_video(engine):
    blind = engine.chat([Message("user", "Which?")], choices=ANIMALS)
    assert blind.text in ANIMALS
    assert blind.confidence is None
    assert blind.kind == "choice"


@pytest.mark.parametrize(
    "choices", [["one"], ["a", "a"], ["a", " "], list("abcdefghijklmnopqrstuvwxyz0")]
)
def test_bad_choices(engine, clip, choices):
    with pytest.raises(InputError, match="choices"):
        engine.ask(clip, "Which?", choices=choices)


def test_typed_choices_are_judged_like_given_ones(engine, clip, says):
    given = engine.ask(clip, "Which?", choices=ANIMALS)
    says("Answer: B")
    typed = engine.ask(clip, "Which?" + replies.offer(ANIMALS))
    assert typed.kind == "choice"
    assert typed.confidence == pytest.approx(given.alternatives[1].confidence)


def test_the_chances_of_yes_and_no_add_up(engine, clip, says, profile):
    options = profile(yes_no={"self_check": 1})
    says("Yes.")
    yes = engine.ask(clip, "Is it red?", **options)
    says("No, it is not.")
    no = engine.ask(clip, "Is it red?", **options)
    assert yes.kind == "yes_no"
    assert no.kind == "yes_no"
    assert yes.confidence + no.confidence == pytest.approx(1)
    assert yes.confidence != no.confidence


def test_a_claim_of_several_sentences_is_as_weak_as_its_weakest(engine, clip, profile):
    options, parts = profile(claim={"self_check": 1}), ["A cat sits.", "An owl flies by."]
    whole = engine.verify(clip, " ".join(parts), **options)
    alone = [engine.verify(clip, part, **options) for part in parts]
    assert (whole, whole.answer.calibrated) == (min(alone), False)
    assert [(s.text, s.confidence) for s in whole.answer.spans] == list(
        zip(parts, alone, strict=True)
    )
    with pytest.raises(InputError, match="states nothing"):
        engine.verify(clip, " ... ")


def test_spans_mark_the_words_that_rivals_do_not_share(engine, clip, profile, says):
    says(" A cat sat. Élan!", "cats sat", "the cat")
    options = profile(
        "greedy",
        word={"agreement": 2, "token_logprob": 0.001},
        open={"word_support": 1},
        settings={"num_candidates": 3},
    )
    answer = engine.ask(clip, "What?", num_candidates=3, **options)
    assert [(answer.text[s.start : s.end], s.level, s.doubtful) for s in answer.spans] == [
        ("A cat sat.", "sentence", False),
        ("cat", "word", False),
        ("sat", "word", False),
        ("Élan!", "sentence", True),
        ("Élan", "word", True),
    ]
    words = [span for span in answer.spans if span.level == "word"]
    assert [word.signals["agreement"] for word in words] == [1, 0.5, 0]
    logprobs = answer.candidates[0].logprobs
    assert words[0].signals["token_logprob"] == pytest.approx(sum(logprobs[3:6]))
    assert words[2].signals["token_logprob"] == pytest.approx(sum(logprobs[12:17]))
    a, b, c = (word.confidence for word in words)
    assert answer.confidence == pytest.approx(a * b + a * c + b * c - 2 * a * b * c)  # two of three


def test_an_empty_answer_has_no_confidence(engine, clip, says):
    says("")
    assert engine.ask(clip, "What?").confidence == 0


def test_only_what_a_profile_covers_is_calibrated(engine, checkpoints, clip, profile, says):
    says("A red cat sat down.")
    options = profile(open={"self_check": 1}, claim={"self_check": 1})

    def calibrated(video=clip, **changes):
        return engine.ask(video, "What?", **options | changes).calibrated

    answer = engine.ask(clip, "What?", **options)
    assert (answer.calibrated, answer.confidence) == (True, expit(answer.signals["self_check"]))
    for change in (
        {"num_frames": 4},
        {"temperature": 1},
        {"num_candidates": 3},
        {"selection": "tac"},
    ):
        assert not calibrated(**change)
    assert not calibrated(choices=ANIMALS)
    assert not calibrated(**profile(open={"self_check": 1}, longest_answer=2))
    assert not engine.chat(
        [Message("user", [Video(clip), Video(clip), "What?"])], **options
    ).calibrated
    assert engine.verify(clip, "It moves.", temperature=1, **options).answer.calibrated
    other = SmartSight(checkpoints["smolvlm"], num_frames=8, **options)
    assert not other.verify(clip, "It moves.").answer.calibrated


def test_costly_signals_are_measured_only_when_wanted(engine, clip, profile, says):
    says("A red cat sat down.")
    options, costly = profile("greedy", open={"self_check": 1}), {"self_check", "image_text"}
    assert costly & engine.ask(clip, "What?", **options).signals.keys() == {"self_check"}
    assert costly <= engine.ask(clip, "What?", all_signals=True, **options).signals.keys()
    assert not costly & engine.ask(clip, "What?", **options | {"selection": "tac"}).signals.keys()


def test_a_check_does_not_prefill_the_video_again(engine, clip):
    messages = [Message("system", "Be brief."), *clips.turn(clip), Message("assistant", "Hm.")]
    starts = []
    engine.chat(
        [*messages, Message("user", "Is it?")],
        selection="auto",
        on_progress=lambda p: p.stage == "prefilling" and starts.append(p.done),
    )
    assert (len(starts), starts.count(0)) == (3, 1)


def test_a_model_is_known_by_its_weights(engine, checkpoints, tmp_path):
    copy = shutil.copytree(checkpoints["qwen"], tmp_path / "copy")
    assert SmartSight(copy, dtype="bfloat16").fingerprint == engine.fingerprint
    model = hf.AutoModelForImageTextToText.from_pretrained(copy)
    model.get_decoder().layers[1].mlp.up_proj.weight.data *= 1.1
    tuned = SmartSight(model, processor=hf.AutoProcessor.from_pretrained(copy))
    assert tuned.fingerprint != engine.fingerprint


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format": 2, "new": 1}, "has format 2"), ({"rule": "best"}, "rule"), (None, "No such file")],
)
def test_a_bad_profile_is_refused_at_once(checkpoints, tmp_path, change, cause):
    path = tmp_path / "profile.json"
    if change:
        path.write_text(json.dumps(profiles.general().model_dump() | change), "utf-8-sig")
    with pytest.raises(InputError, match=cause):
        SmartSight(checkpoints["qwen"], calibration=path)


def test_a_question_before_its_video_stays_out_of_the_checks(engine, clip, says):
    says("A red cat sat down.")
    orders = [Video(clip), "Why?"], ["Why?", Video(clip)]
    after, before = (engine.chat([Message("user", parts)], selection="auto") for parts in orders)
    assert before.signals["self_check"] == pytest.approx(after.signals["self_check"])


def test_a_follow_up_is_checked_with_its_history(engine, clip, says):
    says("Yes.")
    chats = (
        [*clips.turn(clip, about), Message("assistant", "Ok."), Message("user", "Is it?")]
        for about in "ab"
    )
    assert len({engine.chat(messages).confidence for messages in chats}) == 2


def test_each_word_gets_a_second_opinion_unless_it_is_denied(engine, clip, profile, says):
    says("A cat, an owl, no dog.")
    answer = engine.ask(clip, "What?", **profile("greedy", word={"image_text": 1}))
    cat, owl, dog = (
        span.signals.get("image_text") for span in answer.spans if span.level == "word"
    )
    assert cat != owl
    assert None not in (cat, owl)
    assert dog is None


BLACK = np.zeros((4, 112, 140, 3), np.uint8)
NOISE = np.random.default_rng(0).integers(256, size=BLACK.shape, dtype=np.uint8)


@pytest.mark.parametrize("video", [BLACK, NOISE], ids=["black", "noise"])
def test_what_is_invented_about_a_featureless_video_scores_low(engine, profile, says, video):
    options = profile(
        "greedy", open={"length": 2}, claim={"video_attention": 9}, yes_no={"video_attention": 9}
    )

    def confidence(question, reply):
        says(reply)
        answer = engine.ask(video, question, **options)
        assert not answer.calibrated
        return answer.confidence

    assert confidence("How many people are there?", "There are two people.") <= 0.05
    assert confidence("What color is the man's shirt?", "Black.") <= 0.05
    assert engine.ask(video, "Which?", choices=ANIMALS, **options).confidence <= 0.05
    assert confidence("What is shown?", "A black screen with no people.") > 0.5
    # A covered camera shows neither that a thing is there nor that it is not.
    assert confidence("Is there a dog?", "Yes.") == confidence("Is there a dog?", "No.") == 0.45
    assert engine.verify(video, "A man is talking.", **options) == 0.45


def test_a_small_or_faint_thing_is_a_feature(tmp_path, ball_clip):
    speck, faint = np.zeros((2, 1080, 1920, 3), np.uint8), clips.scenes() // 20
    speck[1, 500:506, 900:906] = 200
    assert not any(
        Video(source).sample(4).are_featureless() for source in (speck, faint, ball_clip)
    )
    assert Video(clips.write(tmp_path / "noise.avi", NOISE)).sample(4).are_featureless()


def test_the_moment_is_where_attention_most_exceeds_its_usual_share(engine, clip, profile):
    plain = engine.verify(clip, "It moves.").answer
    usual = np.array(plain.candidates[0].frame_attention) * [1, 1, 0.5, 1]
    options = profile(usual_attention={"claim": usual.tolist(), "open": [1, 0.01, 1, 1]})
    answer = engine.verify(clip, "It moves.", **options).answer
    assert answer.focus == pytest.approx([0.2, 0.2, 0.4, 0.2])
    assert answer.moment_s == plain.times_s[2]
    assert engine.ask(clip, "What?", **options).moment_s == plain.times_s[1]
    assert plain.moment_s is engine.ask(clip, "What?", num_frames=4, **options).moment_s is None


def test_a_rival_that_was_stopped_has_no_opinion_of_later_words(engine, clip, says, profile):
    says("A red cat naps on my warm red mat.")  # rivals stop after 12 tokens, a byte each
    options = profile(rule="greedy", word={"agreement": 1}, open={"word_support": 1})
    answer = engine.ask(clip, "What?", max_new_tokens=40, **options)
    agreement = {s.text: s.signals.get("agreement") for s in answer.spans if s.level == "word"}
    assert agreement["cat"] == 1
    assert agreement["red"] == 1  # the later one
    assert agreement["warm"] is None
    assert not answer.calibrated
