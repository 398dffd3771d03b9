"""The limits that no option moves. docs/limits.md lists them."""

MAX_FRAMES = 1024
MAX_CANDIDATES = 256
MAX_FRAME_PIXELS = 2**26  # twice 8K
MAX_SAMPLE_BYTES = 2**33
MAX_FILE_OBJECT_BYTES = 2**34
MAX_CHARACTERS_PER_TOKEN = 32  # of the context; a longer prompt is refused without tokenising it
