"""Finding things in videos: cuts, subtitles and speech, and the image-text encoder."""
