"""Reading picture files, alone or as the frames of a video."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from smartsight.base.limits import MAX_FRAME_PIXELS
from smartsight.errors import VideoError
from smartsight.media.arrays import as_displayed

# Pillow's other formats are left out for safety: it would run Ghostscript on an EPS file.
_FORMATS = "JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF"


@dataclass(frozen=True)
class FrameFiles:
    """A picture file for each frame. Only the frames that are sampled are read."""

    paths: tuple[Path, ...]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, indices: Sequence[int]) -> NDArray[np.uint8]:
        pictures = []
        for path in (self.paths[index] for index in indices):
            try:
                with open_regular_file(path) as file:
                    pictures.append(read_picture(file))
            except (VideoError, OSError) as error:
                cause = getattr(error, "strerror", None) or error
                raise VideoError(f"frame {str(path)!r}: {cause}") from error
        return np.stack(pictures)


def read_picture(file: IO[bytes]) -> NDArray[np.uint8]:
    """RGB [H, W, 3], as a viewer shows it."""
    pillow_heif.register_heif_opener()
    try:
        with Image.open(file, formats=_FORMATS) as picture:
            check_frame_size(*picture.size)
            return as_displayed(picture)
    except UnidentifiedImageError as error:
        raise VideoError("it is not an image") from error
    except Image.DecompressionBombError as error:
        raise VideoError(str(error)) from error
    except (ValueError, SyntaxError, EOFError, RuntimeError) as error:  # the decoders' own errors
        raise VideoError(f"it is damaged ({str(error).strip()})") from error


def open_regular_file(path: Path) -> IO[bytes]:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise VideoError("it is not a regular file")  # a pipe would block, and cannot seek
    return path.open("rb")


def check_frame_size(width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise VideoError(
            f"its frames of {width} by {height} are past the limit of {MAX_FRAME_PIXELS:,} pixels"
        )
