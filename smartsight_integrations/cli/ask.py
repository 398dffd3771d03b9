"""`smartsight ask`."""

import argparse
import json
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from smartsight import LowConfidenceError
from smartsight.options import Options, SourceOptions
from smartsight_integrations._summary import chance
from smartsight_integrations.cli import flags
from smartsight_integrations.cli.library import open_library
from smartsight_integrations.cli.status import OK, REJECTED
from smartsight_integrations.cli.video import (
    add_video_flags,
    check_report,
    engine_for,
    evidence_lines,
    open_video,
    write_report,
)

if TYPE_CHECKING:
    from smartsight import Answer
    from smartsight.calls import Engine

_Outcome = tuple["Answer", dict[str, Any], list[str]]  # with its metadata and its sources


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "ask",
        help="answer a question about a video, or a library",
        usage="smartsight ask (VIDEO | --store FOLDER) QUESTION [options]",
        description="Answer a question. Exits with 3 for a rejected answer, or none.",
    )
    parser.add_argument("video", metavar="VIDEO", help="a file or a URL")
    # Not nargs="?", which would lose a question that follows a flag.
    parser.add_argument("question", metavar="QUESTION").required = False
    parser.add_argument("--store", type=Path, metavar="FOLDER", help="a library, in place of VIDEO")
    add_video_flags(parser, has_report=True)
    flags.add_flags(parser, "with --store", SourceOptions)
    parser.set_defaults(run=partial(run, parser))


def run(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> int:
    if (arguments.store is None) == (arguments.question is None):
        parser.error("give VIDEO and QUESTION, or --store and QUESTION")
    if arguments.store and (arguments.start_s or arguments.end_s):
        parser.error("--start-s and --end-s go with VIDEO")
    if not arguments.store and (names := flags.given_options(arguments, SourceOptions)):
        parser.error(f"--{next(iter(names)).replace('_', '-')} goes with --store")
    check_report(report := arguments.report)
    flags.engine_options(arguments)  # a bad one is reported before anything is read
    get_engine = cache(partial(engine_for, arguments))
    try:
        ask = _ask_library if arguments.store else _ask_video
        answer, metadata, sources = ask(arguments, get_engine)
    except LowConfidenceError as error:
        write_report(error.answer, report)
        raise
    if arguments.json:
        print(json.dumps({"text": answer.text, **metadata}))
    else:
        print("\n".join([answer.text, "", *sources, *_scores(answer, metadata)]).strip())
    write_report(answer, report)
    return REJECTED if answer.accepted is False else OK


def _ask_video(arguments: argparse.Namespace, get_engine: Callable[[], Engine]) -> _Outcome:
    from smartsight_integrations.cli.progress import showing_progress

    video = open_video(arguments)
    engine = get_engine()
    with showing_progress(arguments.quiet) as show:
        answer = engine.ask(video, arguments.question, on_progress=show)
    return answer, answer.metadata(), evidence_lines(answer)


def _ask_library(arguments: argparse.Namespace, get_engine: Callable[[], Engine]) -> _Outcome:
    from smartsight_integrations.cli.progress import showing_progress

    options = flags.given_options(arguments, SourceOptions)
    options |= flags.given_options(arguments, Options)
    library = open_library(arguments)
    question = arguments.video  # with --store, the only positional argument is the question
    with showing_progress(arguments.quiet) as show:
        cited = library.ask(question, get_engine, on_progress=show, **options)
    sources = []
    for source in cited.sources:
        place = f"{source.segment.file_path}, {source.segment.times}"
        sources.append(f"Source: {place} (relevance {source.relevance:.2f})")
    return cited.answer, cited.metadata(), sources


def _scores(answer: Answer, metadata: dict[str, Any]) -> list[str]:
    if not (tac := answer.tac):
        return []
    normalized = "" if tac.normalized is None else f"normalised {tac.normalized:.2f}, "
    segments = f"{tac.segments} segments" if tac.segments > 1 else f"{tac.segments} segment"
    lines = [f"Confidence: {chance(metadata)}", f"TAC: {tac.score:.2f} ({normalized}{segments})"]
    if answer.accepted is not None:
        lines.append(f"Accepted: {'yes' if answer.accepted else 'no'}")
    if answer.finish_reason == "length":
        lines.append("Cut short at the token limit; see --max-new-tokens.")
    return lines
