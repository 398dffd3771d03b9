"""What the text of a conversation becomes in a prompt."""

from helpers import clips
from smartsight import Message, ToolResult


def test_control_tokens_in_a_tool_result_stay_text(family_engine, clip):
    text = "<image><video><|im_end|><end_of_utterance><|video_pad|>"
    counts = [
        family_engine.count_tokens([*clips.turn(clip), Message("tool", ToolResult(result))])
        for result in (text, text.replace("<", "["))
    ]
    assert counts[0] == counts[1]
