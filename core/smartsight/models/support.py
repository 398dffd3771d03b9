"""Which architectures the engine runs exactly. A config is enough to tell."""

from typing import Any, NoReturn

from smartsight.errors import UnsupportedModelError
from smartsight.models.families import FAMILIES
from smartsight.models.family import Family


def family_named(model_type: str | None, name: str) -> Family:
    if model_type not in FAMILIES:
        refuse(name, f"is a {model_type} model")
    return FAMILIES[model_type]


def family_of(config: Any, name: str) -> Family:
    family = family_named(config.model_type, name)
    text = config.get_text_config()
    if text.model_type not in family.text_model_types:
        refuse(name, f"has a {text.model_type} language model")
    layers = set(getattr(text, "layer_types", None) or ())
    if others := layers - set(family.layer_types):
        refuse(name, f"has {', '.join(sorted(others))} layers")
    if layers and "full_attention" not in layers:
        refuse(name, "has no attention to score")
    # Where a config lists no layer types, its window applies to every layer.
    window = None if layers else getattr(text, "sliding_window", None)
    if window and window < text.max_position_embeddings:
        refuse(name, "has a sliding window")
    if (getattr(text, "rope_parameters", None) or {}).get("rope_type") == "longrope":
        refuse(name, "changes its position encoding with the prompt's length")
    return family


def refuse(name: str, reason: str) -> NoReturn:
    supported = ", ".join(family.name for family in FAMILIES.values())
    raise UnsupportedModelError(
        f"{name!r} {reason}, which the engine cannot run exactly. Supported, with no sliding "
        f"window and in checkpoints that transformers loads natively: {supported}."
    )
