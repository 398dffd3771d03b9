"""`VideoQATool` and `VerifyClaimTool`."""

import asyncio
import json

import pytest
from langchain_core.utils.function_calling import convert_to_openai_tool

from helpers.marks import here_and_on_a_server
from smartsight import InputError, Video
from smartsight.confidence.gate import REFUSAL
from smartsight_integrations.langchain import VerifyClaimTool, VideoQATool

pytestmark = here_and_on_a_server


@pytest.fixture(params=["sync", "async"])
def call(request):
    def run(tool, **arguments):
        call = {"type": "tool_call", "id": "1", "name": tool.name, "args": arguments}
        return tool.invoke(call) if request.param == "sync" else asyncio.run(tool.ainvoke(call))

    return run


@pytest.fixture
def root(tmp_path, clip):
    (tmp_path / "videos/day").mkdir(parents=True)
    for name in ("secret.avi", "videos/day/door.avi"):
        (tmp_path / name).write_bytes(clip.read_bytes())
    (tmp_path / "videos/broken.mp4").write_text("no video")
    (tmp_path / "videos/out.avi").symlink_to(tmp_path / "secret.avi")
    (tmp_path / "videos/up").symlink_to(tmp_path)
    (tmp_path / "videos/latest.avi").symlink_to(tmp_path / "videos/day/door.avi")
    return tmp_path / "videos"


def test_the_verdict_is_in_the_content_and_the_scores_in_the_artifact(engine, clip, call):
    tool = VideoQATool(engine=engine, videos={"door": clip}, min_confidence=0)
    answer = engine.ask(Video(clip, start_s=1), "Who?", min_confidence=0)
    result = call(tool, video="door", question="Who?", start_s=1)
    assert (
        result.content
        == f"{answer.text}\n\nConfidence: {answer.confidence:.2f} (not calibrated). Accepted."
    )
    assert json.loads(json.dumps(result.artifact))["smartsight"] == answer.metadata()


@pytest.mark.parametrize("policy", ["raise", "abstain", "flag"])
def test_a_rejected_answer_is_a_result_and_not_a_crash(engine, clip, call, says, policy):
    says("A burglar.")
    tool = VideoQATool(
        engine=engine, videos={"door": clip}, min_confidence=1, on_low_confidence=policy
    )
    result = call(tool, video="door", question="Who?")
    assert result.content.startswith("A burglar." if policy == "flag" else REFUSAL)
    assert "Rejected" in result.content
    assert ("burglar" in repr(result)) == (policy == "flag")


@pytest.mark.parametrize(("threshold", "verdict"), [(0, "Supported."), (1, "Not supported")])
def test_claims(engine, clip, call, threshold, verdict):
    tool = VerifyClaimTool(engine=engine, videos={"door": clip}, min_confidence=threshold)
    result = call(tool, video="door", claim="It opens.")
    assert result.content.startswith(verdict)
    assert result.artifact["smartsight"]["confidence"] == engine.verify(clip, "It opens.")


def test_the_planner_is_told_the_names_and_no_paths(engine, clip, root):
    named = convert_to_openai_tool(VideoQATool(engine=engine, videos={"door": clip, "yard": clip}))[
        "function"
    ]
    assert named["parameters"]["properties"]["video"]["enum"] == ["door", "yard"]
    assert named["parameters"]["required"] == ["video", "question"]
    listed = json.dumps(convert_to_openai_tool(VideoQATool(engine=engine, root=root)))
    assert ": broken.mp4, latest.avi (4 s), day/door.avi (4 s)" in listed
    assert str(root) not in listed


@pytest.mark.parametrize("name", ["day/door.avi", "latest.avi"])
def test_files_under_the_root_are_read(engine, root, call, name):
    assert (
        call(VideoQATool(engine=engine, root=root), video=name, question="Who?").status == "success"
    )


@pytest.mark.parametrize(
    "name",
    [
        "../secret.avi",
        "day/../day/door.avi",
        "out.avi",
        "up/secret.avi",
        "{}",
        "file://{}",
        "http://127.0.0.1/a.mp4",
        "~",
        "",
        "a\0",
        "x" * 999,
    ],
    ids=range(11),
)
def test_nothing_else_is(engine, root, name):
    name = name.format(root.parent / "secret.avi")
    result = VideoQATool(engine=engine, root=root).invoke({"video": name, "question": "Who?"})
    assert result == f"There is no video named {name!r}."


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"video": "broken.mp4", "question": "Who?"}, "video 'broken.mp4': it is not a video"),
        ({"video": "latest.avi", "question": "Who?", "start_s": 99}, "past its end at 4.00 s"),
        ({"video": "latest.avi"}, "question"),
    ],
)
def test_the_planners_mistakes_go_back_to_it(engine, root, call, arguments, cause):
    result = call(VideoQATool(engine=engine, root=root), **arguments)
    assert result.status == "error"
    assert cause in result.content
    assert str(root) not in result.content


def test_a_range_stays_inside_the_registered_one(engine, clip):
    tool = VideoQATool(engine=engine, videos={"middle": Video(clip, start_s=1, end_s=3)})
    video = tool.video_for({"video": "middle", "start_s": 0, "end_s": 99})
    assert (video.start_s, video.end_s) == (1, 3)


def test_a_tool_needs_videos(engine, tmp_path):
    with pytest.raises(InputError, match="Give videos"):
        VideoQATool(engine=engine)
    with pytest.raises(InputError, match="not a folder"):
        VideoQATool(engine=engine, root=tmp_path / "gone")
