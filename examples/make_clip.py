"""Write a four-second sample clip: a red ball rolls over grass under a blue sky.

Usage: python examples/make_clip.py clip.mp4
"""

import sys
from pathlib import Path

import av
from PIL import Image, ImageDraw

WIDTH, HEIGHT, FPS, SECONDS = 480, 320, 12, 4


def draw(progress: float) -> Image.Image:
    picture = Image.new("RGB", (WIDTH, HEIGHT), "skyblue")
    pen = ImageDraw.Draw(picture)
    pen.rectangle((0, 230, WIDTH, HEIGHT), "forestgreen")
    pen.circle((60 + progress * (WIDTH - 120), 195), 45, "red")
    return picture


def write_clip(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path.absolute()), "w") as output:
        stream = output.add_stream("libx264", FPS, width=WIDTH, height=HEIGHT)
        for number in range(FPS * SECONDS):
            output.mux(stream.encode(av.VideoFrame.from_image(draw(number / FPS / SECONDS))))
        output.mux(stream.encode(None))


if __name__ == "__main__":
    write_clip(Path(sys.argv[1] if len(sys.argv) > 1 else "clip.mp4"))
