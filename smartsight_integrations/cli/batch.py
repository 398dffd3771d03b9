"""`smartsight batch`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from smartsight_integrations.cli.flags import add_engine_flags, engine_options
from smartsight_integrations.cli.status import FAILED, OK
from smartsight_integrations.cli.workers import add_ray_flags, runner_for

_ERRORS_SHOWN = 10


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "batch",
        help="answer a list of questions",
        description="A stopped run resumes. Exits with 1 if a row fails.",
    )
    parser.add_argument(
        "questions", metavar="QUESTIONS", help="JSON, CSV or TSV: id, video, question"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="for the results")
    add_ray_flags(parser)
    add_engine_flags(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    options = engine_options(arguments)
    runner = runner_for(arguments)
    from smartsight import run_batch
    from smartsight_integrations.cli.progress import counting

    with counting("Asking", arguments.quiet) as show:
        results = run_batch(
            arguments.questions,
            arguments.out,
            arguments.model,
            runner=runner,
            on_progress=show,
            **options,
        )
    failed = [result for result in results if "error" in result]
    for result in failed[:_ERRORS_SHOWN]:
        print(f"smartsight: id {result['id']!r}: {result['error']}", file=sys.stderr)
    print(f"{len(results) - len(failed)} answered, {len(failed)} failed. Saved {arguments.out}")
    return FAILED if failed else OK
