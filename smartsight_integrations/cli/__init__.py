"""The `smartsight` command. Nothing heavy is imported until a subcommand runs."""

import argparse
import io
import sys
from collections.abc import Sequence

from smartsight import LowConfidenceError, SmartSightError
from smartsight.base.files import naming_path
from smartsight_integrations._extras import MissingExtraError
from smartsight_integrations.cli import (
    ask,
    batch,
    calibrate,
    doctor,
    evaluate,
    examine,
    library,
    serve,
    watch,
)
from smartsight_integrations.cli.status import FAILED, INTERRUPTED, REJECTED


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="smartsight", description="Video question answering with a score to gate on."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (ask, examine, watch, library, batch, evaluate, calibrate, serve, doctor):
        command.add_command(commands)
    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack an answer's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = arguments.run(arguments)
        with naming_path("standard output"):
            sys.stdout.flush()  # at exit, it would be too late to report a full disk
    except (SmartSightError, OSError, MissingExtraError) as error:
        print(f"smartsight: {' '.join(str(error).split())}", file=sys.stderr)
        return REJECTED if isinstance(error, LowConfidenceError) else FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    return status
