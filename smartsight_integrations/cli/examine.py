"""`smartsight verify`, `find` and `summarize`."""

import argparse
import json
from typing import Any

from smartsight_integrations import _summary
from smartsight_integrations.cli import flags, video
from smartsight_integrations.cli.status import OK, REJECTED


def add_command(commands: Any) -> None:
    for name, run, purpose, failure in (
        ("verify", run_verify, "give the probability that a claim holds", "it is not supported"),
        ("find", run_find, "list the ranges in which a claim holds", "there is none"),
        ("summarize", run_summarize, "write timed chapters and a summary", "the gate rejects it"),
    ):
        description = f"{purpose.capitalize()}. Exits with 3 if {failure}."
        parser = commands.add_parser(name, help=purpose, description=description)
        parser.add_argument("video", metavar="VIDEO", help="a file or a URL")
        if run is not run_summarize:
            parser.add_argument("claim", metavar="CLAIM")
        video.add_video_flags(parser, has_report=run is run_verify)
        parser.set_defaults(run=run)


def run_verify(arguments: argparse.Namespace) -> int:
    video.check_report(arguments.report)
    answer = _call("verify", arguments, arguments.claim).answer
    from smartsight.confidence.gate import is_likely

    scores = answer.metadata()
    text = "\n".join([_summary.of_claim(scores), *video.evidence_lines(answer)])
    print(json.dumps({"text": answer.text, **scores}) if arguments.json else text)
    video.write_report(answer, arguments.report)
    return OK if is_likely(answer.confidence) and answer.accepted is not False else REJECTED


def run_find(arguments: argparse.Namespace) -> int:
    moments = _call("find", arguments, arguments.claim)
    print(json.dumps(moments.metadata()) if arguments.json else _summary.of_moments(moments))
    return OK if moments else REJECTED


def run_summarize(arguments: argparse.Namespace) -> int:
    summary = _call("summarize", arguments)
    as_json = json.dumps({"text": summary.text, **summary.metadata()})
    print(as_json if arguments.json else _summary.of_summary(summary))
    return REJECTED if summary.accepted is False else OK


def _call(method: str, arguments: argparse.Namespace, *texts: str) -> Any:
    flags.engine_options(arguments)  # a bad one is reported before anything is read
    source = video.open_video(arguments)
    from smartsight_integrations.cli.progress import showing_progress

    engine = video.engine_for(arguments)
    with showing_progress(arguments.quiet) as show:
        return getattr(engine, method)(source, *texts, on_progress=show)
