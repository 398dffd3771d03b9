"""The Visual Attention Vanishing point (equations 5 and 6)."""

from collections.abc import Sequence


def vanishing_point(
    visual: Sequence[float], text: Sequence[float], ratio: float, window: int
) -> int | None:
    """The first token, counted from 1, that ends `window` tokens with visual / text < `ratio`.

    `visual[j]` and `text[j]` are the attention that token j gave to the video and to the tokens
    generated before it. The first token has no such text, so its ratio is infinite.
    """
    run = 0
    for token, (to_video, to_text) in enumerate(zip(visual, text, strict=True), start=1):
        run = run + 1 if to_video < ratio * to_text else 0
        if run == window:
            return token
    return None
