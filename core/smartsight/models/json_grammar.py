"""A response schema and tools as one grammar, in the Lark dialect of llguidance."""

import json
from typing import Any

from smartsight.errors import InputError
from smartsight.options import Request, Schema

# Free white space would let a small model pad until it runs out of tokens.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
# Prose may not open like a call in tags or in a code block, which would then pass for an answer.
_PROSE = r"/[^{<`\s](?s:.*)/"
_SCHEMA_LISTS = "anyOf", "oneOf", "allOf", "prefixItems"
_SCHEMA_MAPS = "properties", "patternProperties", "$defs", "definitions"
_SCHEMAS = "items", "additionalProperties"


def lark_for(request: Request) -> str:
    # One schema for all forms: the lexer is greedy, and could not back out of separate ones.
    definitions = {}
    forms: list[Schema] = []
    for number, tool in enumerate(request.callable_tools):
        name = f"tool{number}"
        definitions[name] = _embedded({"type": "object", **tool.parameters}, name)
        fields = {"name": {"const": tool.name}, "arguments": {"$ref": f"#/$defs/{name}"}}
        call = {"type": "object", "properties": fields, "required": list(fields)}
        forms.append({**call, "additionalProperties": False})
    if request.response_schema is not None and not request.must_call:
        definitions["answer"] = _embedded(request.response_schema, "answer")
        forms.append({"$ref": "#/$defs/answer"})
    try:
        schema = json.dumps({"x-guidance": _LAYOUT, "anyOf": forms, "$defs": definitions})
    except (TypeError, ValueError) as error:
        raise InputError(f"A schema has to be plain JSON: {error}.") from error
    start = "start: SPACE? (value | PROSE)" if request.allows_prose else "start: SPACE? value"
    return "\n".join([start, r"SPACE: /[ \n]{1,2}/", f"PROSE: {_PROSE}", f"value: %json {schema}"])


def _embedded(root: Schema, name: str) -> Any:
    """Rewrite a schema to stand at `$defs/name`, and forbid keys that its objects do not list.
    With `allOf` such keys stay allowed, because another of the combined schemas may list them."""
    close = '"allOf"' not in json.dumps(root, default=str)

    def visit(schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        node = {key: value for key, value in schema.items() if key not in ("$id", "$schema")}
        node |= {key: visit(node[key]) for key in _SCHEMAS if key in node}
        node |= {key: list(map(visit, node[key])) for key in _SCHEMA_LISTS if key in node}
        node |= {k: {n: visit(s) for n, s in node[k].items()} for k in _SCHEMA_MAPS if k in node}
        if reference := node.get("$ref"):
            if not reference.startswith("#"):
                raise InputError(f"A schema cannot refer outside itself, as to {reference!r}.")
            node["$ref"] = f"#/$defs/{name}{reference[1:]}"
        listed = node.get("properties")
        if close and isinstance(listed, dict) and set(node.get("required", ())) <= listed.keys():
            node.setdefault("additionalProperties", False)
        return node

    try:
        return visit(root)
    except (TypeError, AttributeError) as error:
        raise InputError(f"This is not a JSON Schema: {error}.") from error
