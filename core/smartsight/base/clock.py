"""A time in a video as people write it."""


def clock(time_s: float) -> str:
    minutes, seconds = divmod(round(time_s, 1), 60)
    hours = f"{minutes // 60:.0f}:{minutes % 60:02.0f}" if minutes >= 60 else f"{minutes:.0f}"
    return f"{hours}:{seconds:04.1f}"
