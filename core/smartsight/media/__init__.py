"""Reading videos and images, and sampling frames from them."""

from smartsight.media.frames import Frames
from smartsight.media.image import Image
from smartsight.media.video import Video, VideoSource

__all__ = ["Frames", "Image", "Video", "VideoSource"]
