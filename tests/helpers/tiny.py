"""Tiny random checkpoints with each family's real model and processor classes."""

import torch
import transformers as hf
from transformers.models.smolvlm.processing_smolvlm import DEFAULT_CHAT_TEMPLATE

from smartsight.models import miniature

QWEN_TEMPLATE = miniature.TEMPLATE
byte_tokenizer = miniature.byte_tokenizer
qwen_tokenizer = miniature.qwen_tokenizer
qwen_processor = miniature.qwen_processor
# Weights this large make attention uneven, so that a misplaced frame would show.
TEXT = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "initializer_range": 0.15,
    "bos_token_id": None,
}


def text_config(tokenizer, **changes):
    end = tokenizer.eos_token_id
    return TEXT | {"vocab_size": len(tokenizer), "eos_token_id": end, "pad_token_id": end} | changes


def smolvlm():
    special = ["<|im_start|>", "<image>", "<fake_token_around_image>", "<global-img>"]
    tokenizer = byte_tokenizer(special, "<end_of_utterance>")
    size = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 64}}
    processor = hf.SmolVLMProcessor(
        hf.SmolVLMImageProcessor(**size),
        tokenizer,
        hf.SmolVLMVideoProcessor(**size),
        image_seq_len=16,
        chat_template=DEFAULT_CHAT_TEMPLATE,
    )
    config = hf.SmolVLMConfig(
        text_config=text_config(tokenizer, model_type="llama"),
        vision_config={
            "hidden_size": 32,
            "intermediate_size": 48,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "image_size": 64,
            "patch_size": 8,
        },
        scale_factor=2,
        image_token_id=processor.image_token_id,
        pad_token_id=tokenizer.eos_token_id,
    )
    return hf.SmolVLMForConditionalGeneration(config), processor


def qwen_config(processor, text, vision, kind=hf.Qwen2_5_VLConfig):
    token_id = processor.tokenizer.convert_tokens_to_ids
    return kind(
        text_config=text_config(processor.tokenizer, **text),
        vision_config={"tokens_per_second": 2, **vision},
        image_token_id=processor.image_token_id,
        video_token_id=processor.video_token_id,
        vision_start_token_id=token_id("<|vision_start|>"),
        vision_end_token_id=token_id("<|vision_end|>"),
    )


def qwen():
    processor = qwen_processor()
    rope = {"rope_type": "default", "rope_theta": 1000.0, "mrope_section": [2, 3, 3]}
    vision = {
        "depth": 2,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_heads": 2,
        "out_hidden_size": 64,
        "window_size": 56,
        "fullatt_block_indexes": [1],
    }
    model = hf.Qwen2_5_VLForConditionalGeneration(
        qwen_config(processor, {"rope_parameters": rope}, vision)
    )
    model.generation_config.repetition_penalty = 1.3  # the real checkpoints set one too
    return model, processor


FAMILIES = {"smolvlm": smolvlm, "qwen": qwen}


def save(build, folder):
    torch.manual_seed(0)
    model, processor = build()
    model.generation_config.eos_token_id = processor.tokenizer.eos_token_id
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.ndim == 1:  # norms and biases start as ones and zeros, which hide mistakes
                weight.add_(torch.randn_like(weight) * (0.2 if "norm" in name else 0.02))
    # Half precision holds these weights, so they are packed. Bfloat16 does not, so by default
    # nothing is rounded, and tests can ask for exact answers on any CPU.
    model.half().float().save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def save_encoder(folder):
    """A SigLIP."""
    torch.manual_seed(0)
    tokenizer = byte_tokenizer([], "</s>")
    sizes = {
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    config = hf.SiglipConfig(
        text_config=sizes | {"vocab_size": len(tokenizer), "max_position_embeddings": 64},
        vision_config=sizes | {"image_size": 32, "patch_size": 8},
    )
    model = hf.SiglipModel(config)
    model.logit_scale.data.fill_(2)
    model.save_pretrained(folder)
    images = hf.SiglipImageProcessor(size={"height": 32, "width": 32})
    hf.SiglipProcessor(images, tokenizer).save_pretrained(folder)
    return folder
