"""The text on screen, read once for each slide or sign."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from smartsight.base.control import Control
from smartsight.media import Video
from smartsight.media.likeness import Picture, changed
from smartsight.media.subtitles import Cue
from smartsight.models.ocr import TextReader

_READING_SIDE = 1280
_COMPARED_SIZE = 96, 16  # of a row of text


def screen_text(
    video: Video, shots_s: Sequence[tuple[float, float]], reader: TextReader, control: Control
) -> list[Cue]:
    """A cue for each row of text in the middle of each shot. It lasts for as long as it stays."""
    cues: list[Cue] = []
    showing: dict[str, int] = {}  # the rows on screen, with their places in `cues`
    last_read = None
    middles_s = [(start_s + end_s) / 2 for start_s, end_s in shots_s]
    pictures = video.pictures_at(middles_s, control, _READING_SIDE)
    for (start_s, end_s), picture in zip(shots_s, pictures, strict=True):
        control.checkpoint("scanning", int(start_s), int(shots_s[-1][1]))
        places = reader.places(picture)
        rows = list(showing)
        if not places:
            rows, last_read = [], None
        elif last_read is None or not _has_same_text(*last_read, picture, places):
            rows, last_read = reader.rows(picture), (picture, len(places))
        showing = {row: showing[row] for row in rows if row in showing}
        for row in rows:
            if row not in showing:
                showing[row] = len(cues)
                cues.append(Cue(start_s, end_s, row))
            cues[showing[row]] = cues[showing[row]]._replace(end_s=end_s)
    return cues


def _has_same_text(
    before: Picture, count: int, after: Picture, places: Sequence[tuple[float, ...]]
) -> bool:
    """Only places with text are compared, so a person who moves beside a sign changes nothing."""
    changes = (changed(_cropped(before, at), _cropped(after, at)).mean() for at in places)
    return count == len(places) and not any(changes)


def _cropped(picture: Picture, place: tuple[float, ...]) -> Picture:
    left, top, right, bottom = np.clip(place, 0, 1) * np.tile(picture.shape[1::-1], 2)
    box = left, top, right, bottom
    return np.asarray(Image.fromarray(picture).resize(_COMPARED_SIZE, Image.Resampling.BOX, box))
