"""A source becomes frames and their times."""

from smartsight.video.frames import Frames
from smartsight.video.video import Video, VideoSource

__all__ = ["Frames", "Video", "VideoSource"]
