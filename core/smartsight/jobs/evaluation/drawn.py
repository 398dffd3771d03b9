"""Drawn scenes, of which the truth is known exactly."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
from PIL import Image, ImageDraw

_COLOURS = "red", "green", "blue", "yellow", "purple", "orange"
_CORNERS = {"circle": 64, "square": 4, "triangle": 3}
_SIDE = 320
_FRAMES = 8


class Scene(NamedTuple):
    colour: str
    shape: str

    def __str__(self) -> str:
        return f"{self.colour} {self.shape}"


def drawn_rows(folder: Path, count: int) -> Iterator[dict[str, Any]]:
    """Write clips of one moving shape each, and yield labelled rows about them."""
    scenes = [Scene(colour, shape) for colour in _COLOURS for shape in _CORNERS]
    rng = random.Random(0)
    for number, scene in enumerate(rng.sample(scenes, count)):
        _write(path := folder / f"drawn{number}.mp4", scene)
        # These differ from it in the colour or in the shape, but not in both.
        near = [s for s in scenes if (s.colour == scene.colour) != (s.shape == scene.shape)]
        wrong = rng.sample(near, 3)
        choices = [f"The {each}" for each in rng.sample([scene, *wrong], 4)]
        row = {"video": str(path), "task": "drawn"}
        yield row | {"claim": f"The {scene} is moving.", "answer": True}
        yield row | {"claim": f"The {wrong[0]} is moving.", "answer": False}
        yield row | {"question": "What is shown?", "choices": choices, "answer": f"The {scene}"}


def _write(path: Path, scene: Scene) -> None:
    with av.open(str(path), "w") as output:
        stream = output.add_stream("mpeg4", 1, width=_SIDE, height=_SIDE, bit_rate=200_000)
        for step in range(_FRAMES):
            picture = Image.new("RGB", (_SIDE, _SIDE), "white")
            place = 80 + 20 * step, _SIDE // 2, 60
            ImageDraw.Draw(picture).regular_polygon(place, _CORNERS[scene.shape], fill=scene.colour)
            output.mux(stream.encode(av.VideoFrame.from_image(picture)))
        output.mux(stream.encode(None))
