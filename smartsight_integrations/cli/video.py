"""What the commands about one video share: their flags, their set-up and their report."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

import smartsight
from smartsight import InputError
from smartsight.base.files import replacing
from smartsight.options import Options
from smartsight_integrations._summary import span
from smartsight_integrations.cli import flags

if TYPE_CHECKING:
    from smartsight import Answer, Video
    from smartsight.calls import Engine

_EVIDENCE_SHOWN = 3


def add_video_flags(parser: argparse.ArgumentParser, has_report: bool) -> None:
    parser.add_argument("--start-s", metavar="X", help="where the range to look at starts")
    parser.add_argument("--end-s", metavar="X", help="where it ends")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    if has_report:
        parser.add_argument(
            "--report", type=Path, metavar="FILE", help="write a page that shows why"
        )
    flags.add_server_flag(parser)
    flags.add_engine_flags(parser)


def engine_for(arguments: argparse.Namespace) -> Engine:
    from smartsight_integrations.cli.progress import load_engine

    options = flags.engine_options(arguments)
    if arguments.server:
        from smartsight_integrations.remote import RemoteEngine

        return RemoteEngine(arguments.server, **options)
    return load_engine(arguments.model, options, arguments.quiet)


def open_video(arguments: argparse.Namespace) -> Video:
    """A bad video is reported before the model loads."""
    video = smartsight.Video(arguments.video, start_s=arguments.start_s, end_s=arguments.end_s)
    video = video.fetched(Options.parse(flags.given_options(arguments, Options)))
    video.check()
    return video


def check_report(path: Path | None) -> None:
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report writes a page, so {str(path)!r} has to end in .html.")


def write_report(answer: Answer, path: Path | None) -> None:
    if path:
        with replacing(path) as file:
            file.write(answer.to_html().encode())


def evidence_lines(answer: Answer) -> list[str]:
    """None for a short clip that was seen whole."""
    if answer.trace is None or not answer.trace.grounds.is_selected | answer.trace.had_text:
        return _coverage(answer)
    lines = []
    for item in answer.evidence[:_EVIDENCE_SHOWN]:
        # A terminal would obey any control characters that a subtitle has.
        text = "".join(c if c.isprintable() else " " for c in item.text)
        lines.append(f"Evidence: {item.source}, {span(item.start_s, item.end_s)}  {text}".rstrip())
    return lines + _coverage(answer)


def _coverage(answer: Answer) -> list[str]:
    is_partial = answer.coverage is not None and answer.coverage < 1
    return [f"Coverage: {answer.coverage:.0%} of the range"] if is_partial else []
