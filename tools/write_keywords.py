"""Write `core/smartsight/keywords.py` from the options' declarations. Run it after changing one."""

import subprocess
import sys
import types
from pathlib import Path
from typing import Literal, Union, get_args, get_origin

from pydantic import SecretStr

from smartsight import options

TARGET = Path(__file__).parent.parent / "core/smartsight/keywords.py"
HEAD = '''"""The options as typed keyword arguments, so that editors complete and check them.

`tools/write_keywords.py` writes this file from `options.py`, which declares them.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypedDict

from smartsight.base.control import Progress
from smartsight.base.files import FilePath
from smartsight.options import Tool
'''
# For each class: its bases, the group whose new fields it adds, and any other lines.
CLASSES = {
    "AnswerKeywords": ("TypedDict", options.Options, []),
    "EngineKeywords": ("AnswerKeywords", options.LoadOptions, []),
    "AsyncCallKeywords": (
        "AnswerKeywords",
        options.Request,
        ["on_progress: Callable[[Progress], object] | None"],
    ),
    "CallKeywords": ("AsyncCallKeywords", None, ["cancel: threading.Event | None"]),
    "IndexKeywords": ("TypedDict", options.IndexOptions, []),
    "SourceKeywords": ("TypedDict", options.SourceOptions, []),
    "AsyncLibraryKeywords": ("SourceKeywords, AsyncCallKeywords", None, []),
    "LibraryKeywords": ("SourceKeywords, CallKeywords", None, []),
}


def spelt(annotation):
    """A field's type as callers may give it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, types.UnionType):
        return " | ".join(map(spelt, arguments))
    if origin is Literal:
        return f"Literal{list(arguments)}"
    if origin is tuple:
        return "Sequence[Tool]" if arguments[0] is options.Tool else "Sequence[str] | None"
    if origin is dict:
        return "dict[str, Any]"
    return {types.NoneType: "None", SecretStr: "str"}.get(annotation) or annotation.__name__


def source():
    text = HEAD
    for name, (bases, group, others) in CLASSES.items():
        fields = dict(group.model_fields) if group else {}
        if group is options.Request:
            fields = {n: f for n, f in fields.items() if n not in options.Options.model_fields}
        lines = []
        for key, field in fields.items():
            kind = spelt(field.annotation)
            lines.append(
                f"{key}: {kind.replace('str', 'FilePath') if key in options.PATHS else kind}"
            )
        body = "\n    ".join(lines + others) or "pass"
        text += f"\n\nclass {name}({bases}, total=False):\n    {body}\n"
    formatter = [sys.executable, "-m", "ruff", "format", "--stdin-filename", TARGET]
    return subprocess.check_output(formatter, input=text, text=True)


if __name__ == "__main__":
    TARGET.write_text(source())
