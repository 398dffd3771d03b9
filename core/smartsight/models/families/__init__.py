"""The model families that the engine can run."""

from smartsight.models.families.internvl import InternVL
from smartsight.models.families.llava import LlavaNextVideo, LlavaOneVision, VideoLlava
from smartsight.models.families.qwen import (
    LlavaOneVision15,
    Qwen2VL,
    Qwen3VL,
    Qwen3VLMoe,
    Qwen25VL,
    Qwen35,
    Qwen35Moe,
)
from smartsight.models.families.smolvlm import SmolVLM
from smartsight.models.family import Family

_QWEN = Qwen2VL, Qwen25VL, Qwen3VL, Qwen3VLMoe, Qwen35, Qwen35Moe
_STOCK = SmolVLM, *_QWEN, LlavaNextVideo, VideoLlava, LlavaOneVision, LlavaOneVision15, InternVL
FAMILIES: dict[str, Family] = {family.model_type: family() for family in _STOCK}


def register_family(family: Family) -> None:
    """Let `SmartSight` load checkpoints of this family's `model_type`."""
    FAMILIES[family.model_type] = family
