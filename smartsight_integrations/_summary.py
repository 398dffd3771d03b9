"""An answer as text for an agent, which reads no metadata."""

from collections.abc import Mapping
from typing import Any

_VERDICTS = {None: "", True: " Accepted.", False: " Rejected: do not act on this."}


def with_verdict(text: str, metadata: Mapping[str, Any]) -> str:
    if metadata["confidence"] is None:
        return text
    return f"{text}\n\nConfidence: {chance(metadata)}.{_VERDICTS[metadata['accepted']]}"


def chance(metadata: Mapping[str, Any]) -> str:
    return f"{metadata['confidence']:.2f}{'' if metadata['calibrated'] else ' (not calibrated)'}"
