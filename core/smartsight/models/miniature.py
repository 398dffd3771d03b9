"""A tiny Qwen2.5-VL with random weights, on which a device can be checked with no download."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% for part in message.content %}"
    "{% if part.type == 'video' %}<|vision_start|><|video_pad|><|vision_end|>"
    "{% elif part.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>"
    "{% else %}{{ part.text }}{% endif %}"
    "{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_WIDTH = 256  # four heads of a size that every GPU kernel takes
hf: Any = transformers


def byte_tokenizer(special: Sequence[str], end: str, **names: Any) -> Any:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({symbol: id_ for id_, symbol in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens([*special, end])
    backend.add_tokens(["<tool_call>"])  # Qwen has control tokens that are not marked special
    return hf.TokenizersBackend(tokenizer_object=backend, eos_token=end, pad_token=end, **names)


def qwen_tokenizer() -> Any:
    names = "im_start", "vision_start", "vision_end", "image_pad", "video_pad"
    return byte_tokenizer([f"<|{name}|>" for name in names], "<|im_end|>")


def qwen_processor() -> Any:
    videos = hf.Qwen2VLVideoProcessor(size={"shortest_edge": 56 * 56, "longest_edge": 392 * 392})
    images = hf.Qwen2VLImageProcessor()
    return hf.Qwen2_5_VLProcessor(images, qwen_tokenizer(), videos, chat_template=TEMPLATE)


def save(folder: Path) -> None:
    """In bfloat16, as real checkpoints are, so that it is rounded as they would be."""
    processor = qwen_processor()
    tokenizer = processor.tokenizer
    text = {
        "vocab_size": len(tokenizer),
        "hidden_size": _WIDTH,
        "intermediate_size": 2 * _WIDTH,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "initializer_range": 0.06,  # large enough to make attention uneven
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
        "rope_parameters": {"rope_type": "default", "mrope_section": [8, 12, 12]},
    }
    vision = {"depth": 2, "hidden_size": 64, "intermediate_size": 128, "num_heads": 2}
    config = hf.Qwen2_5_VLConfig(
        text_config=text,
        vision_config=vision | {"out_hidden_size": _WIDTH, "fullatt_block_indexes": [1]},
        image_token_id=processor.image_token_id,
        video_token_id=processor.video_token_id,
        vision_start_token_id=tokenizer.convert_tokens_to_ids("<|vision_start|>"),
        vision_end_token_id=tokenizer.convert_tokens_to_ids("<|vision_end|>"),
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        hf.Qwen2_5_VLForConditionalGeneration(config).bfloat16().save_pretrained(folder)
    processor.save_pretrained(folder)
