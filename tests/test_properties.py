"""Seeded property tests of the samplers and the message parsers."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage
from llama_index.core.llms import ChatMessage, TextBlock, VideoBlock

from smartsight import Image, SmartSightError, ToolResult, Video
from smartsight.media.frame_times import ListedTimeline
from smartsight.runtime.sampling import Sampler
from smartsight.runtime.sequence import Sequence
from smartsight_integrations.langchain import messages as from_langchain
from smartsight_integrations.llama_index import messages as from_llama_index

seeded = settings(derandomize=True, max_examples=100, deadline=None)
gaps = st.lists(st.floats(0.01, 5), min_size=1, max_size=60)
shares = st.floats(0, 0.999)


@seeded
@given(gaps, st.integers(1, 40), shares, st.floats(0.001, 400), shares)
def test_picked_frames_are_in_order_and_on_screen_in_the_range(gaps, count, start, span_s, phase):
    edges = np.cumsum([0, *gaps])
    start_s = start * edges[-1]
    end_s = min(start_s + span_s, edges[-1])
    keys, span = ListedTimeline(edges[:-1], edges[-1]).pick(count, start_s, start_s + span_s, phase)
    assert span == pytest.approx(end_s - start_s)
    assert keys == sorted(keys)
    assert 1 <= len(keys) <= count
    assert all(edges[key] < end_s + 1e-5 and edges[key + 1] > start_s for key in keys)
    surely = np.flatnonzero((edges[:-1] < end_s - 1e-5) & (edges[1:] > start_s + 1e-5))
    if len(keys) < count:
        assert len(set(keys)) == len(keys)
        assert set(surely) <= set(keys)


@seeded
@given(st.integers(0, 2**32), st.lists(st.sampled_from([0, 0.3, 1.5]), min_size=1, max_size=6))
def test_a_candidates_token_is_allowed_and_does_not_depend_on_its_rivals(seed, temperatures):
    decoder = SimpleNamespace(
        stop_ids=(0,),
        repetition_penalty=1.0,
        backend=SimpleNamespace(device="cpu"),
        config=SimpleNamespace(vocab_size=20),
    )
    count, rng = len(temperatures), np.random.default_rng(seed)
    logits = torch.tensor(rng.normal(0, 3, (count, 20)), dtype=torch.float32)
    allowed = torch.tensor(rng.random((count, 20)) < 0.5).index_fill_(1, torch.tensor(5), True)

    def draw(rows):
        sampler = Sampler(decoder, torch.tensor([1]), temperatures, (seed, 0))
        sequences = [
            Sequence(index=row, grammar=SimpleNamespace(allowed=allowed[row].numpy)) for row in rows
        ]
        return sampler.draw(logits[rows], sequences)

    tokens, logprobs = draw(list(range(count)))
    for row, token in enumerate(tokens.tolist()):
        assert allowed[row, token]
        assert token == draw([row])[0].item()
        assert -np.inf < logprobs[row] <= 0
        if not temperatures[row]:
            assert token == logits[row].masked_fill(~allowed[row], -np.inf).argmax()


KEYS = (
    "url path video image video_url image_url base64 data file source extras mime_type text content"
)
KEYS += " start_s end_s start_offset fps seconds nanos"
TYPES = "text video video_url image image_url file media tool_result audio"
leaves = st.none() | st.booleans() | st.integers(-3, 3) | st.text(max_size=6)
leaves |= st.sampled_from(
    ["a.mp4", "video/mp4", "3s", "data:;base64,AAAA", "https://", "~nobody/a"]
)
keys = st.sampled_from(KEYS.split())
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=4,
)
blocks = st.builds(
    lambda kind, rest: rest | {"type": kind},
    st.sampled_from(TYPES.split()),
    st.dictionaries(keys, values, max_size=4),
)


@settings(seeded, max_examples=600)
@given(st.lists(blocks | st.text(max_size=6), min_size=1, max_size=2))
def test_a_langchain_block_becomes_one_part_or_an_error_of_ours(content):
    try:
        [message] = from_langchain.to_engine([HumanMessage(content)])
    except SmartSightError:
        return
    assert len(message.parts) == len(content)
    assert all(isinstance(part, str | Video | Image | ToolResult) for part in message.parts)


@seeded
@given(st.lists(st.text() | st.none(), min_size=1, max_size=6))
def test_both_parsers_keep_texts_and_videos_in_order(parts):
    video = {"type": "video", "url": "a.mp4"}
    [first] = from_langchain.to_engine([HumanMessage([video if p is None else p for p in parts])])
    blocks = [VideoBlock(url="file:///a.mp4") if p is None else TextBlock(text=p) for p in parts]
    [second] = from_llama_index.to_engine([ChatMessage(blocks=blocks)])
    assert [part if isinstance(part, str) else None for part in first.parts] == parts
    for part, given_as in zip(second.parts, parts, strict=True):
        assert isinstance(part, Video) if given_as is None else part in (given_as, f"\n{given_as}")
