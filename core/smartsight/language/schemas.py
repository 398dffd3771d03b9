"""Which values a JSON Schema allows at a place."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

from smartsight.options import Schema


class Place(NamedTuple):
    description: str
    values: list[Any]  # those that the schema lists
    may_be_null: bool


def target_of(reference: str, root: Schema) -> Schema:
    return reduce(lambda part, key: part.get(key, {}), reference.split("/")[1:], root)


def place_in(root: Schema, path: Sequence[str]) -> Place | None:
    """None where keys alone do not lead there, as inside a list."""
    forms = list(_forms(root, root))
    for key in path:
        inner = (form.get("properties", {}).get(key) for form in forms)
        forms = [form for schema in inner for form in _forms(schema, root)]
    if not forms or any("items" in form or "prefixItems" in form for form in forms):
        return None
    values = [value for form in forms for value in form.get("enum", ())]
    return Place(
        description=next((form["description"] for form in forms if "description" in form), ""),
        values=[value for value in values if value is not None],
        may_be_null=None in values or any("null" in form.get("type", ()) for form in forms),
    )


def _forms(schema: Any, root: Schema, seen: tuple[str, ...] = ()) -> Iterator[Schema]:
    """A schema, and all that it refers to or combines."""
    if not isinstance(schema, dict):
        return
    yield schema
    if (reference := schema.get("$ref")) and reference not in seen:
        yield from _forms(target_of(reference, root), root, (*seen, reference))
    for word in ("anyOf", "oneOf", "allOf"):
        for part in schema.get(word, ()):
            yield from _forms(part, root, seen)
