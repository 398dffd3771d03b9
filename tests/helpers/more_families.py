"""Tiny random checkpoints of the families that only test_families.py runs."""

import transformers as hf
from tokenizers.processors import TemplateProcessing

from helpers import tiny

# Like the real LLaVA templates, it puts a turn's images first, then its videos, then its text.
LLAVA_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}: {% for type in ['image', 'video', 'text'] %}"
    "{% for part in message.content if part.type == type %}"
    "{{ part.text if type == 'text' else '<' + type + '>\n' }}"
    "{% endfor %}{% endfor %}</s>{% endfor %}{{ 'assistant:' if add_generation_prompt }}"
)
INTERN_TEMPLATE = tiny.QWEN_TEMPLATE.replace(
    "<|vision_start|><|video_pad|><|vision_end|>", "<video>\n"
).replace("<|vision_start|><|image_pad|><|vision_end|>", "<IMG_CONTEXT>\n")
VISION = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
}
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
CROPPED = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
DEEP_STACK = {"deepstack_visual_indexes": [0, 1]}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
HYBRID = {
    "vocab_size": 272,  # padded, as the real one is
    "num_hidden_layers": 4,
    "layer_types": ["linear_attention", "full_attention"] * 2,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 12,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1000.0,
        "mrope_section": [3, 3, 2],
        "partial_rotary_factor": 0.5,
    },
}
TILES = [[32, 64], [64, 32], [64, 64]]


def qwen2():
    parts = tiny.qwen_processor()
    processor = hf.Qwen2VLProcessor(
        parts.image_processor, parts.tokenizer, parts.video_processor, tiny.QWEN_TEMPLATE
    )
    rope = {"rope_type": "default", "rope_theta": 1000.0, "mrope_section": [2, 3, 3]}
    vision = {"depth": 2, "embed_dim": 32, "hidden_size": 64, "num_heads": 2, "mlp_ratio": 2}
    config = tiny.qwen_config(processor, {"rope_parameters": rope}, vision, hf.Qwen2VLConfig)
    return hf.Qwen2VLForConditionalGeneration(config), processor


def like_qwen3(config_class, text, vision):
    size = {"shortest_edge": 64 * 64, "longest_edge": 4096 * 4096}
    processor = hf.Qwen3VLProcessor(
        hf.Qwen2VLImageProcessor(patch_size=16, size=size),
        tiny.qwen_tokenizer(),
        hf.Qwen3VLVideoProcessor(size=size),
        tiny.QWEN_TEMPLATE,
    )
    rope = {"rope_type": "default", "rope_theta": 1000.0, "mrope_section": [6, 5, 5]}
    vision = vision | {
        "depth": 3,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_heads": 2,
        "out_hidden_size": 64,
        "num_position_embeddings": 16,
        "initializer_range": 0.1,
    }
    text = {"rope_parameters": rope, "head_dim": 32} | text  # not the hidden size over the heads
    config = tiny.qwen_config(processor, text, vision, config_class)
    return hf.AutoModelForImageTextToText.from_config(config), processor


def qwen3():
    return like_qwen3(hf.Qwen3VLConfig, {}, DEEP_STACK)


def qwen3_moe():
    return like_qwen3(hf.Qwen3VLMoeConfig, EXPERTS, DEEP_STACK)


def qwen3_5():
    return slowly_forgetting(*like_qwen3(hf.Qwen3_5Config, HYBRID, {}))


def qwen3_5_moe():
    text = HYBRID | EXPERTS | {"shared_expert_intermediate_size": 24}
    return slowly_forgetting(*like_qwen3(hf.Qwen3_5MoeConfig, text, {}))


def slowly_forgetting(model, processor):
    """A new recurrent layer forgets within a few tokens, which would hide a lost state."""
    for name, weight in model.named_parameters():
        if name.endswith("A_log"):
            weight.data.fill_(-4)
    return model, processor


def llava_tokenizer(adds_start):
    tokenizer = tiny.byte_tokenizer(["<image>", "<video>", "<s>"], "</s>", bos_token="<s>")
    if adds_start:
        start = [("<s>", tokenizer.bos_token_id)]
        tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
            "<s> $A", special_tokens=start
        )
    return tokenizer


def llava_config(kind, processor, text, vision, **others):
    return kind(
        text_config=tiny.text_config(processor.tokenizer, **text),
        vision_config=VISION | vision,
        image_token_index=processor.image_token_id,
        video_token_index=processor.video_token_id,
        **others,
    )


def llava_next_video():
    processor = hf.LlavaNextVideoProcessor(
        hf.LlavaNextVideoVideoProcessor(**CROPPED),
        hf.LlavaNextImageProcessor(**CROPPED, image_grid_pinpoints=TILES),
        llava_tokenizer(adds_start=True),
        LLAVA_TEMPLATE,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
    )
    text = {
        "model_type": "llama",
        "num_key_value_heads": 4,
        "max_position_embeddings": 100,  # the prompts fit only because of the scaling
        "rope_parameters": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1000.0},
    }
    vision = {"model_type": "clip_vision_model"}
    config = llava_config(
        hf.LlavaNextVideoConfig, processor, text, vision, image_grid_pinpoints=TILES
    )
    return hf.LlavaNextVideoForConditionalGeneration(config), processor


def video_llava():
    """With no chat template, like the real one."""
    processor = hf.VideoLlavaProcessor(
        hf.VideoLlavaImageProcessor(**CROPPED),
        hf.VideoLlavaVideoProcessor(**CROPPED),
        llava_tokenizer(adds_start=True),
        patch_size=8,
    )
    text = {"model_type": "mistral", "sliding_window": None}
    config = llava_config(hf.VideoLlavaConfig, processor, text, {"model_type": "clip_vision_model"})
    return hf.VideoLlavaForConditionalGeneration(config), processor


def llava_onevision():
    size = {"size": {"height": 40, "width": 40}}  # an odd count of patches, as in the real one
    tiles = [[40, 80], [80, 40], [80, 80]]
    processor = hf.LlavaOnevisionProcessor(
        hf.LlavaOnevisionImageProcessor(**size, image_grid_pinpoints=tiles),
        llava_tokenizer(adds_start=False),
        hf.LlavaOnevisionVideoProcessor(**size),
        num_image_tokens=25,
        vision_feature_select_strategy="full",
        chat_template=LLAVA_TEMPLATE,
    )
    vision = {"model_type": "siglip_vision_model", "image_size": 40, "vision_use_head": False}
    config = llava_config(
        hf.LlavaOnevisionConfig,
        processor,
        {"model_type": "qwen2"},
        vision,
        image_grid_pinpoints=tiles,
    )
    return hf.LlavaOnevisionForConditionalGeneration(config), processor


def llava_onevision1_5():
    size = {"shortest_edge": 56 * 56, "longest_edge": 392 * 392}
    processor = hf.Exaone4_5_Processor(
        hf.Qwen2VLImageProcessor(temporal_patch_size=1),
        tiny.qwen_tokenizer(),
        hf.Qwen2VLVideoProcessor(size=size, temporal_patch_size=1),
        tiny.QWEN_TEMPLATE,
    )
    vision = {"depth": 2, "hidden_size": 32, "intermediate_size": 48, "num_heads": 2}
    vision |= {"out_hidden_size": 64, "initializer_range": 0.1}
    text = {"model_type": "qwen3", "head_dim": 32}
    config = tiny.qwen_config(processor, text, vision, hf.LlavaOnevision15Config)
    return hf.AutoModelForImageTextToText.from_config(config), processor


def internvl(text_model="qwen2", **text):
    names = {
        "start_image_token": "<img>",
        "end_image_token": "</img>",
        "context_image_token": "<IMG_CONTEXT>",
        "video_token": "<video>",
    }
    tokenizer = tiny.byte_tokenizer(
        ["<|im_start|>", *names.values()], "<|im_end|>", extra_special_tokens=names
    )
    processor = hf.InternVLProcessor(
        hf.GotOcr2ImageProcessor(size={"height": 48, "width": 48}, max_patches=4, **IMAGENET),
        tokenizer,
        hf.InternVLVideoProcessor(),
        image_seq_length=9,
        chat_template=INTERN_TEMPLATE,
    )
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1000.0}
    config = hf.InternVLConfig(
        text_config=tiny.text_config(
            tokenizer, model_type=text_model, rope_parameters=rope, **text
        ),
        vision_config=VISION | {"image_size": [48, 48], "patch_size": [8, 8]},
        image_token_id=processor.image_token_id,
        image_seq_length=9,
    )
    return hf.InternVLForConditionalGeneration(config), processor


def internvl3_5():
    return internvl("qwen3", head_dim=32)


QWEN = qwen2, qwen3, qwen3_moe, qwen3_5, qwen3_5_moe
OTHERS = llava_next_video, video_llava, llava_onevision, llava_onevision1_5, internvl, internvl3_5
FAMILIES = {build.__name__: build for build in (*QWEN, *OTHERS)}
