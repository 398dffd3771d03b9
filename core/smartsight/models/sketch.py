"""A JSON Schema as a template of its values, which small models follow more reliably."""

import json
from typing import Any

from smartsight.errors import InputError
from smartsight.language.schemas import target_of
from smartsight.options import Schema

_HINTS = "format", "pattern", "minimum", "maximum", "minItems", "maxItems", "maxLength"


def sketch(root: Schema) -> str:
    """Return, for example, `{"name": <string: who it is>, "tags": [<"new" or "old">, ...]}`."""
    expanded: set[str] = set()

    def draw(schema: Any) -> str:
        if not isinstance(schema, dict):
            return "<any>"
        if reference := schema.get("$ref"):
            if reference in expanded:  # expand each once, so that a recursive schema ends
                name = reference.rpartition("/")[2].strip("#") or "the whole"
                return f"<the same form as {name}>"
            expanded.add(reference)
            target = target_of(reference, root)
            return draw(target | {k: v for k, v in schema.items() if k != "$ref"})
        hints = [schema.get("description"), *(f"{k} {schema[k]}" for k in _HINTS if k in schema)]
        note = ", ".join(filter(None, hints))
        if "properties" in schema:
            fields = (f"{as_json(key)}: {draw(part)}" for key, part in schema["properties"].items())
            form = f"{{{', '.join(fields)}}}"
        elif "items" in schema:
            form = f"[{draw(schema['items'])}, ...]"
        elif parts := schema.get("anyOf") or schema.get("oneOf"):
            form = " or ".join(map(draw, parts))
        elif parts := schema.get("allOf"):
            form = " and ".join(map(draw, parts))
        else:
            values = [schema["const"]] if "const" in schema else schema.get("enum")
            kind = " or ".join(map(as_json, values)) if values else schema.get("type", "any")
            return f"<{kind}: {note}>" if note else f"<{kind}>"
        return f"{form} ({note})" if note and schema is not root else form

    try:
        return draw(root)
    except (TypeError, AttributeError) as error:
        raise InputError(f"This is not a JSON Schema: {error}.") from error


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
