"""`<think>` text, and still images."""

import io
import shutil

import numpy as np
import PIL.Image
import pytest
from langchain_core.messages import HumanMessage
from llama_index.core.base.llms.types import ThinkingBlock
from llama_index.core.llms import ChatMessage, ImageBlock, TextBlock

from conftest import tiny_engine
from helpers import clips
from smartsight import Image, Message, Reasoning, VideoError
from smartsight_integrations.langchain import ChatSmartSight
from smartsight_integrations.llama_index import SmartSightLLM


@pytest.mark.parametrize(
    ("output", "reasoning", "text"),
    [
        ("<think>\nA cat? Stop.\n</think>\n\nA cat.", "A cat? Stop.", "A cat."),
        (" <think>Hm</think> <answer> A cat </answer> more", "Hm", "A cat"),
        ("<think>Hm</think><b>A</b> cat. Stop. No", "Hm", "<b>A</b> cat."),
        ("<answer>A cat</answer>", "", "A cat"),
        ("<thin> cat <think>", "", "<thin> cat <think>"),
        ("<think>It never ends</thi", "It never ends</thi", ""),
    ],
)
def test_reasoning_is_kept_apart(engine, clip, says, output, reasoning, text):
    says(output)
    *pieces, answer = engine.stream(clips.turn(clip), stop="Stop", temperature=0)
    assert (answer.reasoning, answer.text) == (reasoning, text)
    assert "".join(piece.text for piece in pieces if isinstance(piece, Reasoning)) == reasoning
    assert "".join(piece for piece in pieces if isinstance(piece, str)) == text
    assert all(text[span.start : span.end] == span.text for span in answer.spans)


def test_reasoning_has_its_own_limit(engine, clip, says):
    says("<think>" + "a" * 40 + "</think>A cat sits.")
    answer = engine.ask(clip, "What?", max_new_tokens=9)
    assert (answer.text, answer.usage.reasoning_tokens) == ("A cat sit", 55)
    cut = engine.ask(clip, "What?", max_reasoning_tokens=20)
    assert cut.text == ""
    assert cut.finish_reason == "length"
    assert cut.confidence == 0
    assert cut.usage.output_tokens == 20


def test_a_template_may_open_the_reasoning(checkpoints, tmp_path, engine, clip, says):
    folder = shutil.copytree(checkpoints["qwen"], tmp_path / "copy")
    template = folder / "chat_template.jinja"
    template.write_text(
        template.read_text().replace("assistant\n{% endif", "assistant\n<think>\n{% endif")
    )
    thinker = tiny_engine(folder)
    says("Hm.</think>Yes.")
    answer = thinker.ask(clip, "Is it?")
    assert answer.reasoning == "Hm."
    assert answer.text == "Yes."
    assert answer.kind == "yes_no"
    # A direct answer has to come after the reasoning is closed.
    lengths = [e.verify(clip, "It is.").answer.usage.input_tokens for e in (thinker, engine)]
    assert lengths[0] - lengths[1] == len("<think>\n\n</think>\n\n")


def test_a_refusal_shows_no_reasoning(engine, clip, says):
    says("<think>A cat?</think>A cat.")
    items = list(engine.stream(clips.turn(clip), min_confidence=1, on_low_confidence="abstain"))
    assert (len(items), items[1].reasoning) == (2, "")


def test_each_framework_gets_its_reasoning_block(engine, says):
    says("<think>Hm, so.</think>A cat.")
    model, asked = ChatSmartSight(engine=engine), [HumanMessage("What?")]
    first, *chunks = model.stream(asked)
    for reply in (model.invoke(asked), sum(chunks, first)):
        assert reply.content_blocks == [
            {"type": "reasoning", "reasoning": "Hm, so."},
            {"type": "text", "text": "A cat."},
        ]
    llm, asked = SmartSightLLM(engine=engine), [ChatMessage("What?")]
    *pieces, last = llm.stream_chat(asked)
    for response in (llm.chat(asked), pieces[-1], last):
        assert response.message.blocks == [
            ThinkingBlock(content="Hm, so."),
            TextBlock(text="A cat."),
        ]
    assert "".join(piece.delta for piece in pieces) == "A cat."
    again = [
        llm.chat([*asked, m, *asked]).raw
        for m in (last.message, ChatMessage("A cat.", role="assistant"))
    ]
    assert again[0].usage.input_tokens == again[1].usage.input_tokens


def saved(picture, **options):
    file = io.BytesIO()
    picture.save(file, "PNG", **options)
    return file.getvalue()


def test_an_image_reads_as_it_is_displayed(tmp_path):
    pixels = clips.scenes((1,), (28, 42))[0]
    picture, turned = PIL.Image.fromarray(pixels), PIL.Image.Exif()
    turned[0x0112] = 6
    (tmp_path / "a.png").write_bytes(saved(picture))
    sideways = saved(picture.rotate(90, expand=True), exif=turned)
    for source in (pixels, picture, tmp_path / "a.png", saved(picture.convert("RGBA")), sideways):
        assert (Image(source).pixels == pixels).all()
    deep = PIL.Image.fromarray(pixels[..., 0].astype(np.uint16) * 257)
    assert (Image(saved(deep)).pixels == pixels[..., :1]).all()
    assert (Image(PIL.Image.new("RGBA", (4, 4))).pixels == 255).all()


@pytest.mark.parametrize(
    ("source", "cause"), [(b"text", "not an image"), ("gone.png", "No such file")]
)
def test_a_bad_image_is_named(engine, source, cause):
    with pytest.raises(VideoError, match=cause):
        engine.chat([Message("user", [Image(source), "What?"])])


def test_llama_index_passes_images_on(engine):
    data = saved(PIL.Image.fromarray(clips.scenes((1,))[0]))
    blocks = [ImageBlock(image=data), TextBlock(text="What?")]
    response = SmartSightLLM(engine=engine).chat([ChatMessage(blocks=blocks)])
    assert (
        response.raw.token_ids == engine.chat([Message("user", [Image(data), "What?"])]).token_ids
    )
