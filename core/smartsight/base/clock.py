"""A time in a video as people write it."""

import re

_CLOCK = r"(?P<clock>\d+(?::[0-5]\d){1,2}(?:\.\d+)?)"
_AMOUNT = r"(?P<amount>\d+(?:\.\d+)?)[ -]?(?P<unit>h(?:ours?)?|min(?:ute)?s?|s(?:ec(?:ond)?s?)?)"
_TIME = re.compile(rf"\b(?:{_CLOCK}|{_AMOUNT})\b", re.IGNORECASE)
_UNITS_S = {"h": 3600, "m": 60, "s": 1}


def clock(time_s: float) -> str:
    minutes, seconds = divmod(round(time_s, 1), 60)
    hours = f"{minutes // 60:.0f}:{minutes % 60:02.0f}" if minutes >= 60 else f"{minutes:.0f}"
    return f"{hours}:{seconds:04.1f}"


def words_around_time(text: str) -> str:
    """The first time in a text, with the two words before it and the one after."""
    if not (match := _TIME.search(text)):
        return ""
    before, after = text[: match.start()].split(), text[match.end() :].strip("?.,").split()
    return " ".join([*before[-2:], match[0], *after[:1]]).rstrip("?.,")


def times_in(text: str) -> list[float]:
    """In seconds, each time that is written as "1:05" or as "1 minute 5 seconds"."""
    times_s: list[float] = []
    amount_end = None
    for match in _TIME.finditer(text):
        if match["clock"]:
            parts = reversed(match["clock"].split(":"))
            times_s.append(sum(float(part) * 60**power for power, part in enumerate(parts)))
            continue
        runs_on = amount_end is not None and not text[amount_end : match.start()].strip()
        time_s = float(match["amount"]) * _UNITS_S[match["unit"][0].lower()]
        times_s.append(time_s + (times_s.pop() if runs_on else 0))
        amount_end = match.end()
    return times_s
