"""How far a model's arithmetic may be rounded for speed."""

import torch

from smartsight.models.model import VideoModel
from smartsight.options import LoadOptions
from smartsight.runtime.backends import Rounding

# The fingerprints of checkpoints whose answers have been measured to hold with the vision encoder
# in int8, by `benchmarks/agreement.py`.
_HOLD_IN_INT8 = frozenset({"ab7d6b293f11eb44"})  # SmolVLM2-500M


def rounding_for(model: VideoModel, options: LoadOptions, is_borrowed: bool) -> Rounding:
    """A dtype that the caller chose, by name or by loading the model, is kept exactly."""
    if options.quantize == "int8":
        return Rounding.INT8
    if options.dtype or is_borrowed:
        return Rounding.NONE
    if model.fingerprint in _HOLD_IN_INT8:
        return Rounding.INT8_ENCODER
    return Rounding.BFLOAT16 if _was_trained_in_bfloat16(model.network) else Rounding.NONE


def _was_trained_in_bfloat16(network: torch.nn.Module) -> bool:
    """Such weights lose nothing in bfloat16. A few values of each matrix are enough to tell."""
    samples = (weight.flatten()[:64] for weight in network.parameters() if weight.ndim == 2)
    return all(torch.equal(sample.bfloat16().to(sample.dtype), sample) for sample in samples)
