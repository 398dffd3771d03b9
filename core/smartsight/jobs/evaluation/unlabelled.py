"""Labelled rows from a folder of videos that nobody has labelled.

The model writes a caption for each clip from two of its frames. That caption counts as true. The
captions of other clips count as false, and so does its own with one word changed.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from smartsight.base.runner import OnCount
from smartsight.engine import SmartSight
from smartsight.errors import InputError, VideoError
from smartsight.jobs.evaluation.drawn import drawn_rows
from smartsight.jobs.evaluation.items import Item
from smartsight.language import words
from smartsight.media import Video
from smartsight.media.catalog import Catalog
from smartsight.pipeline.plan import SHORT_S

FEWEST_CLIPS = 20
_DRAWN_SCENES = 10
_CAPTION = "Say in one short sentence what happens."
_CHOOSE = "Which sentence describes the video best?", "What happens in this clip?"
# With the frames that it is later checked on, the model would only agree with itself.
_CAPTION_FRAMES = 2
_MOST_ALIKE = 0.5  # two captions that agree more than this may be true of each other's clips


class Clip(NamedTuple):
    video: str
    start_s: float | None = None
    end_s: float | None = None


def clips_in(folder: Path, most: int) -> tuple[list[Clip], dict[str, str]]:
    """Short ranges from all over the folder's videos, and by name the errors of bad files."""
    catalog = Catalog({}, folder)
    rng = random.Random(0)
    ranked: list[tuple[int, float, Clip]] = []
    errors = {}
    for name in catalog.names():
        try:
            length_s = (video := catalog.get(name)).extent().length_s
        except VideoError as error:
            errors[name] = str(error)
            continue
        path = str(video.source)
        starts = range(0, int(length_s - SHORT_S) + 1, int(SHORT_S))
        parts = [Clip(path, start_s, start_s + SHORT_S) for start_s in starts] or [Clip(path)]
        # Every video gives one clip before any gives a second.
        chosen = rng.sample(parts, min(most, len(parts)))
        ranked += [(rank, rng.random(), clip) for rank, clip in enumerate(chosen)]
    if len(ranked) < FEWEST_CLIPS:
        raise InputError(
            f"{folder} gives {len(ranked)} clips, and a fit without labels needs {FEWEST_CLIPS}. "
            f"A video gives one for each {SHORT_S:g} s, or one if it is shorter."
        )
    return [clip for _, _, clip in sorted(ranked)[:most]], errors


def constructed_items(
    engine: SmartSight, clips: Sequence[Clip], scenes: Path, on_progress: OnCount
) -> list[Item]:
    """Rows about the clips, and about scenes that are drawn into the folder `scenes`."""
    captions = {}
    for done, clip in enumerate(clips):
        on_progress(done, len(clips))
        if caption := _caption(engine, clip):
            captions[clip] = caption
    rows = list(rows_from(captions))
    if len({(row["video"], row["start_s"]) for row in rows}) < FEWEST_CLIPS:
        raise InputError(
            "The model describes these clips too much alike to tell true statements from false "
            "ones. Give videos of more different things, or labelled rows."
        )
    scenes.mkdir(exist_ok=True)
    rows += drawn_rows(scenes.resolve(), _DRAWN_SCENES)
    return [Item.model_validate(row | {"id": number}) for number, row in enumerate(rows)]


def rows_from(captions: dict[Clip, str]) -> Iterator[dict[str, Any]]:
    rng = random.Random(0)
    texts = list(dict.fromkeys(captions.values()))
    for number, (clip, caption) in enumerate(captions.items()):
        own = words.stems(caption)
        others = [text for text in texts if words.agreement(own, [words.stems(text)]) < _MOST_ALIKE]
        if len(others) < 3:
            continue
        unrelated = rng.sample(others, 3)
        near_miss = _with_a_word_changed(caption, others, rng) or unrelated.pop()
        false = near_miss if number % 4 else unrelated[0]
        choices = [caption, near_miss, *unrelated]
        rng.shuffle(choices)
        row = clip._asdict() | {"task": "own videos"}
        yield row | {"claim": caption, "answer": True}
        yield row | {"claim": false, "answer": False}
        question = _CHOOSE[number % len(_CHOOSE)]
        yield row | {"question": question, "choices": choices, "answer": choices.index(caption)}


def _caption(engine: SmartSight, clip: Clip) -> str:
    """The first sentence of the greedy answer. It is empty if that states nothing."""
    video = Video(clip.video, start_s=clip.start_s, end_s=clip.end_s)
    answer = engine.ask(
        video,
        _CAPTION,
        num_frames=_CAPTION_FRAMES,
        max_new_tokens=40,
        temperature=0,
        selection="tac",
        on_low_confidence="flag",
    )
    first = next((sentence.text for sentence in words.sentences(answer.text)), "")
    return first if words.stems(first) else ""


def _with_a_word_changed(caption: str, others: Sequence[str], rng: random.Random) -> str | None:
    """The new word follows the same word in another caption, so the grammar mostly holds."""
    own = words.stems(caption)
    followers = defaultdict(list)
    for text in others:
        for before, word in _content_words_after(text):
            if words.stem(word.text) not in own:
                followers[before].append(word.text)
    places = [(word, followers[before]) for before, word in _content_words_after(caption)]
    if not (places := [(word, rivals) for word, rivals in places if rivals]):
        return None
    word, rivals = rng.choice(places)
    return caption[: word.start] + rng.choice(rivals) + caption[word.end :]


def _content_words_after(text: str) -> Iterator[tuple[str, words.Piece]]:
    for word in words.content_words(text):
        if before := text[: word.start].lower().split():
            yield before[-1], word
