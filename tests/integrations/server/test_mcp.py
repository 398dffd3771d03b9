"""`smartsight mcp` through the official client."""

import sys

import pytest
from mcp import Client, StdioServerParameters

from helpers.long_clips import write_room
from helpers.serving import running
from smartsight.confidence.gate import REFUSAL
from smartsight_integrations.server import ServerSettings
from smartsight_integrations.server.mcp import VideoTools, http_app, mcp_server

FLASH = "A light flashes."


def server_of(engine, folder):
    tools = VideoTools(str(folder), lambda: engine, folder.parent / "store", {"screen_text": False})
    return mcp_server(tools)


async def test_each_tool_gives_the_engines_result_over_http(seeing, videos):
    hall = write_room(videos / "hall.avi", 90, [62])
    steps = []

    async def follow(progress, total, message):
        steps.append(progress)

    with running(http_app(server_of(seeing, videos), ServerSettings(), None)) as address:
        async with Client(f"{address}/mcp") as client:
            for tool, arguments, wanted in (
                ("find_moments", {"claim": FLASH}, seeing.find(hall, FLASH)),
                ("verify_claim", {"claim": FLASH}, seeing.verify(hall, FLASH)),
                ("ask_video", {"question": "Why?"}, seeing.ask(hall, "Why?")),
                ("summarize_video", {}, seeing.summarize(hall)),
            ):
                steps.clear()
                arguments["video"] = "hall.avi"
                result = await client.call_tool(tool, arguments, progress_callback=follow)
                assert result.structured_content["smartsight"] == wanted.metadata()
                assert steps == sorted(set(steps)) != []


async def test_search_indexes_the_folder_and_names_videos_as_the_tools_take_them(
    engine, videos, colours, clip
):
    (videos / "link.avi").symlink_to(clip)
    (videos / "bad.mp4").write_bytes(b"no video")
    async with Client(server_of(engine, videos)) as client:
        found = await client.call_tool("search_videos", {"query": "blue", "count": 50})
        listed = await client.call_tool("list_videos")
    hits = found.structured_content["hits"]
    assert hits[0]["video"] == "more/sea.avi"
    assert {hit["video"] for hit in hits} == {"more/sea.avi", "two.avi"}
    assert found.structured_content["unreadable"] == ["bad.mp4"]
    assert listed.structured_content["videos"] == ["bad.mp4", "two.avi (7 s)", "more/sea.avi (5 s)"]


@pytest.mark.parametrize("name", ["../clip.avi", "link.avi", "bad.mp4"])
async def test_a_video_outside_the_folder_or_a_bad_one_is_an_error(engine, videos, clip, name):
    (videos.parent / "clip.avi").write_bytes(clip.read_bytes())
    (videos / "link.avi").symlink_to(clip)
    (videos / "bad.mp4").write_bytes(b"no video")
    async with Client(server_of(engine, videos)) as client:
        result = await client.call_tool("ask_video", {"video": name, "question": "Why?"})
    assert result.is_error
    assert name in result.content[0].text
    assert str(videos) not in result.content[0].text


async def test_the_command_speaks_over_standard_input_and_keeps_its_gate(checkpoints, clip):
    flags = f"--model {checkpoints['qwen']} --num-frames 2 --selection tac --min-confidence 1"
    command = ["-m", "smartsight_integrations.cli", "mcp", str(clip.parent), "--no-cache"]
    arguments = [*command, *flags.split(), "--local-files-only", "--max-new-tokens", "8"]
    async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
        assert len((await client.list_tools()).tools) == 6
        result = await client.call_tool("ask_video", {"video": clip.name, "question": "Why?"})
    assert result.structured_content["text"].startswith(REFUSAL)
