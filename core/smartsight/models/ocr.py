"""Text in a picture, through RapidOCR. Its package holds its models."""

from typing import Any

import numpy as np
import torch
from PIL import Image

from smartsight.base.threads import Lock
from smartsight.media.likeness import Picture
from smartsight.models.onnx import onnx_runtime

_GLANCE_SIDE = 480  # enough to tell that there is text, at a seventh of the cost of reading it
_LEAST_SCORE = 0.8
_LEAST_CHARACTERS = 2  # a shape is often read as one letter


class TextReader:
    """Thread-safe."""

    def __init__(self) -> None:
        onnx_runtime()
        from rapidocr import RapidOCR

        self._ocr: Any = RapidOCR(
            params={
                "Global.log_level": "critical",
                "Global.text_score": _LEAST_SCORE,
                "Det.limit_type": "max",  # its default enlarges a small picture
                "EngineConfig.onnxruntime.intra_op_num_threads": torch.get_num_threads(),
            }
        )
        self._lock = Lock()

    def places(self, picture: Picture) -> list[tuple[float, float, float, float]]:
        """Where there is text: left, top, right and bottom, as shares of the picture's sides."""
        small = Image.fromarray(picture)
        small.thumbnail((_GLANCE_SIDE, _GLANCE_SIDE))
        with self._lock.held():
            boxes = self._ocr(small, use_det=True, use_cls=False, use_rec=False).boxes
        # An upright shape is more often a person or a door than a row of text.
        wide = [] if boxes is None else [box for box in boxes if np.diff(np.ptp(box, axis=0)) < 0]
        shares = [np.divide(box, small.size) for box in wide]
        return [(*corners.min(0), *corners.max(0)) for corners in shares]

    def rows(self, picture: Picture) -> list[str]:
        """The text from top to bottom. Cells that stand side by side make one row."""
        with self._lock.held():
            read = self._ocr(Image.fromarray(picture), use_det=True, use_cls=False, use_rec=True)
        rows: list[str] = []
        bottom = -1.0
        for at, text in enumerate(getattr(read, "txts", None) or ()):
            heights = read.boxes[at][:, 1]
            if heights.mean() < bottom:
                rows[-1] += f" {text.strip()}"
            else:
                rows.append(text.strip())
                bottom = heights.max()
        return [row for row in rows if sum(map(str.isalnum, row)) >= _LEAST_CHARACTERS]
