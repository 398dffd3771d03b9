"""What a video has to show before an action may run."""

from collections.abc import Collection, Mapping
from string import Formatter
from typing import Any

from smartsight.errors import InputError
from smartsight.language import words

_LONGEST_VALUE = 200  # characters


class Condition:
    """A claim, in which `{name}` stands for the action's argument of that name."""

    def __init__(self, template: str) -> None:
        try:
            self._parts = [(text, name) for text, name, _, _ in Formatter().parse(template)]
        except (TypeError, ValueError) as error:
            raise InputError(f"Bad condition {template!r}: {error}.") from error
        self.arguments = {name for _, name in self._parts if name is not None}
        if not all(name.isidentifier() for name in self.arguments):
            raise InputError(f"Bad condition {template!r}: braces hold an argument's name.")
        self._sentences = len(words.sentences(self._filled(dict.fromkeys(self.arguments, "x"))))
        if not self._sentences:
            raise InputError(f"The condition {template!r} states nothing.")

    def check_fits(self, tool: str, arguments: Collection[str]) -> None:
        if unknown := sorted(self.arguments - {*arguments}):
            raise InputError(f"The condition uses {unknown[0]!r}, and {tool} has no such argument.")

    def claim(self, arguments: Mapping[str, Any]) -> str:
        """A planner's argument fills its place, and cannot turn the claim into another."""
        claim = self._filled({name: _as_text(name, arguments.get(name)) for name in self.arguments})
        if len(words.sentences(claim)) != self._sentences:
            raise InputError("An argument has to be a few words, and may not end a sentence.")
        return claim

    def _filled(self, values: Mapping[str, str]) -> str:
        return "".join(text + (values[name] if name else "") for text, name in self._parts)


def _as_text(name: str, value: object) -> str:
    # The model reads a claim between double quotes.
    text = " ".join(str(value).replace('"', "'").split())
    if not isinstance(value, str | int | float) or not 0 < len(text) <= _LONGEST_VALUE:
        raise InputError(f"The argument {name} has to be a few words or a number.")
    if words.is_negated(text):
        raise InputError(f"The argument {name} may not deny anything.")
    return text
