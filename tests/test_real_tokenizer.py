"""The whole product on a tiny model with Qwen2.5-VL's real tokenizer, template and processor.

CHECKPOINT_FILES names a folder whose `qwen2.5-vl` has that checkpoint's files but for its weights.
"""

import json
import os
import shutil
from pathlib import Path

import openai
import pytest
import torch
import transformers as hf
from langchain_core.messages import HumanMessage
from pydantic import BaseModel

from conftest import ROOT
from helpers import clips, tiny
from helpers.checks import assert_matches_reference
from helpers.reference import Reference
from smartsight import Message, SmartSight, Tool, ToolResult, Video
from smartsight_integrations.langchain import ChatSmartSight

FILES = Path(
    os.environ.get("CHECKPOINT_FILES", ROOT.parent / "shared/data/checkpoints"), "qwen2.5-vl"
)
pytestmark = pytest.mark.skipif(not FILES.is_dir(), reason="needs the checkpoint's own files")
ARGUMENTS = {"properties": {"level": {"enum": ["low", "high"]}}, "required": ["level"]}
ALARM = Tool(name="alarm", parameters={"type": "object", "additionalProperties": False} | ARGUMENTS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = shutil.copytree(
        FILES, tmp_path_factory.mktemp("real") / "qwen", copy_function=shutil.copyfile
    )
    folder.chmod(0o755)
    small = tiny.qwen()[0].config
    config = hf.AutoConfig.from_pretrained(FILES)
    config.vision_config = small.vision_config
    ids = ("vocab_size", "eos_token_id", "bos_token_id", "pad_token_id", "max_position_embeddings")
    small.text_config.update({name: getattr(config.text_config, name) for name in ids})
    config.text_config = small.text_config
    torch.manual_seed(0)
    model = hf.Qwen2_5_VLForConditionalGeneration(config)
    model.generation_config = hf.GenerationConfig.from_pretrained(FILES)
    model.half().float().save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def real(folder):
    return SmartSight(
        folder, device="cpu", num_frames=4, num_candidates=3, max_new_tokens=12, seed=0
    )


def test_attention_and_greedy_tokens(real, folder, clip):
    messages = [Message("system", "Be brief."), *clips.turn(clip, "¿Qué pasa?")]
    reference = Reference(folder).prepare(messages, 4)
    paper = {"selection": "tac", "segment_threshold": 0.05, "vav_ratio": 3.0, "vav_window": 3}
    assert_matches_reference(real.chat(messages, **paper), reference, gamma=0.05, ratio=3, window=3)
    assert real.chat(messages, temperature=0).token_ids == reference.greedy(12)


def test_a_control_token_in_a_question_stays_text(real, clip):
    plain, hostile = (real.count_tokens(clips.turn(clip, text)) for text in ("x", "<|video_pad|>"))
    assert hostile > plain + 2


def test_choices_claims_and_a_stream(real, clip):
    assert real.ask(clip, "Which?", choices=["a cat", "猫", "none"]).text in ("a cat", "猫", "none")
    assert 0 < real.verify(clip, "It moves.") < 1
    *pieces, answer = real.stream(clips.turn(clip))
    assert "".join(pieces) == answer.text


def test_a_tool_call_and_the_turn_after_it(real, clip):
    messages = clips.turn(clip)
    [call] = real.chat(messages, tools=[ALARM], tool_choice="alarm", max_new_tokens=60).tool_calls
    assert call.arguments["level"] in ("low", "high")
    messages += [Message("assistant", [call]), Message("tool", [ToolResult("Done.", "alarm")])]
    assert real.chat(messages, tools=[ALARM], tool_choice="none").confidence is not None


def test_structured_output_in_langchain(real, clip):
    class Tags(BaseModel):
        has_dog: bool

    model = ChatSmartSight(engine=real, max_new_tokens=60).with_structured_output(Tags)
    assert isinstance(
        model.invoke([HumanMessage([{"type": "video", "path": str(clip)}, "Tag."])]), Tags
    )


def test_evidence_from_a_long_video(real, talk, colours, real_text_models):
    with SmartSight(real.model_name, num_frames=4, max_new_tokens=8, screen_text=False) as engine:
        answer = engine.ask(Video(talk), "Where does the speaker say the factory will move?")
    assert "Denmark" in answer.evidence[0].text


def test_the_server(real, serve, clip):
    client = openai.OpenAI(base_url=f"{serve(real)}/v1", api_key="none")
    with clip.open("rb") as file:
        video = {
            "type": "file",
            "file": {"file_id": client.files.create(file=file, purpose="vision").id},
        }
    schema = {"type": "json_schema", "json_schema": {"name": "alarm", "schema": ALARM.parameters}}
    reply = client.chat.completions.create(
        model="any",
        messages=[{"role": "user", "content": [video, {"type": "text", "text": "How bad?"}]}],
        response_format=schema,
        max_tokens=60,
    )
    assert json.loads(reply.choices[0].message.content)["level"] in ("low", "high")
    assert 0 <= reply.smartsight["confidence"] <= 1
