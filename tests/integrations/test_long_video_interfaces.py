"""`verify`, `find` and `summarize` as commands and as each framework's tools."""

import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool

from helpers.long_clips import FLASH, write_room
from smartsight_integrations.cli import main
from smartsight_integrations.langchain import (
    ConfidenceMiddleware,
    FindMomentsTool,
    SummarizeVideoTool,
)
from smartsight_integrations.llama_index import video_tools


@pytest.fixture
def halls(tmp_path):
    return {
        "lit": write_room(tmp_path / "lit.avi", 90, [62]),
        "dark": write_room(tmp_path / "dark.avi", 90),
    }


@pytest.fixture
def run(seeing, checkpoints, capsys):
    def command(*words):
        model = "--model", checkpoints["smolvlm"], "--calibration", seeing.options.calibration
        status = main([*map(str, (*words, *model)), "--quiet"])
        return status, capsys.readouterr().out

    return command


def test_the_commands_exit_by_what_they_found(run, halls, seeing, tmp_path):
    status, out = run("find", halls["lit"], FLASH, "--json")
    assert (status, json.loads(out)) == (0, seeing.find(halls["lit"], FLASH).metadata())
    assert run("find", halls["dark"], FLASH)[0] == run("verify", halls["dark"], FLASH)[0] == 3
    status, out = run("verify", halls["lit"], FLASH, "--report", tmp_path / "why.html")
    assert (status, "Evidence: frames, " in out) == (0, True)
    assert 'class="of-frames"' in (tmp_path / "why.html").read_text("utf-8")
    status, out = run("summarize", halls["dark"], "--max-new-tokens", 2, "--json")
    assert (status, json.loads(out)["chapters"][-1]["end_s"]) == (0, 90)


def test_only_the_command_line_keeps_timelines_unasked(run, halls, seeing, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
    seeing.find(halls["lit"], FLASH)
    seeing.cache.clear()
    run("find", halls["lit"], FLASH, "--no-cache")
    assert not (tmp_path / "cache").exists()
    run("find", halls["dark"], FLASH)
    assert list((tmp_path / "cache/timelines").iterdir())


@pytest.mark.parametrize(("video", "alerts"), [("lit", 1), ("dark", 0)])
def test_an_action_runs_only_after_a_moment_is_found(seeing, halls, video, alerts):
    sent, stages = [], set()

    @tool
    def alert() -> str:
        """Sends an alert."""
        sent.append(1)
        return "Sent."

    class Planner(GenericFakeChatModel):
        def bind_tools(self, *_, **__):
            return self

    calls = [("find_moments", {"video": video, "claim": FLASH}), ("alert", {})]
    turns = [AIMessage("", tool_calls=[{"name": n, "args": a, "id": n}]) for n, a in calls]
    find = FindMomentsTool(engine=seeing, videos=halls, on_progress=lambda p: stages.add(p.stage))
    planner = Planner(messages=iter([*turns, AIMessage("Done.")]))
    agent = create_agent(planner, [find, alert], middleware=[ConfidenceMiddleware(0.7)])
    agent.invoke({"messages": "Look."})
    assert (len(sent), "searching" in stages) == (alerts, True)


def test_both_frameworks_tools_say_the_same(seeing, halls):
    options = {"engine": seeing, "videos": halls, "max_new_tokens": 2}
    theirs = {each.metadata.name: each for each in video_tools(**options)}
    assert "lit (90 s)" in json.dumps(theirs["ask_video"].metadata.get_parameters_dict())
    for ours, arguments in (
        (FindMomentsTool(**options), {"video": "lit", "claim": FLASH, "start_s": 20}),
        (SummarizeVideoTool(**options), {"video": "dark"}),
    ):
        text = ours.invoke(arguments)
        assert theirs[ours.name].call(**arguments).content == text
        assert asyncio.run(theirs[ours.name].acall(**arguments)).content == text
        assert asyncio.run(ours.ainvoke(arguments)) == text


def test_llama_indexs_tools_withhold_rejected_text_and_paths(seeing, halls, tmp_path):
    ask, verify, *_ = video_tools(engine=seeing, root=tmp_path, min_confidence=0.999)
    assert ask.call(video="lit.avi", question="Does a light flash?").content.startswith("I cannot")
    assert verify.call(video="lit.avi", claim=FLASH).content.startswith("Not supported")
    with pytest.raises(Exception, match="past its end") as caught:
        ask.call(video="lit.avi", question="What?", start_s=500)
    assert str(tmp_path) not in str(caught.value)
