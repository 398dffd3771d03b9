"""`smartsight watch`."""

import argparse
import json
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from smartsight_integrations._summary import span
from smartsight_integrations.cli import flags
from smartsight_integrations.cli.status import OK

if TYPE_CHECKING:
    from smartsight import Alert, Gap


def add_command(commands: Any) -> None:
    purpose = "give an alert whenever a claim holds in a live stream"
    parser = commands.add_parser("watch", help=purpose, description=f"{purpose.capitalize()}.")
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="an RTSP, HLS or HTTP address, camera:0, - for standard input, or a file",
    )
    parser.add_argument("claims", metavar="CLAIM", nargs="+")
    parser.add_argument("--json", action="store_true", help="print each alert and gap as JSON")
    parser.add_argument(
        "--save", type=Path, metavar="DIR", help="keep each alert's clip and report"
    )
    flags.add_engine_flags(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    options = flags.engine_options(arguments)
    from smartsight import Video
    from smartsight.live.streams import address_of, is_local_stream
    from smartsight_integrations.cli.progress import load_engine

    if url := address_of(arguments.source):  # whoever typed it chose it, and nothing that it names
        options["private_hosts"] = (*options.get("private_hosts", ()), url.host_and_port)
    elif not is_local_stream(arguments.source):
        Video(arguments.source).check()  # a bad file is reported before the model loads

    def show_gap(gap: Gap) -> None:
        if arguments.json:
            print(json.dumps(gap.metadata()), flush=True)
        else:
            print(f"{gap.clock:%Y-%m-%d %H:%M:%S}  {gap}", file=sys.stderr, flush=True)

    engine = load_engine(arguments.model, options, arguments.quiet)
    alerts = engine.watch(arguments.source, arguments.claims, on_gap=show_gap, save=arguments.save)
    if not arguments.quiet:
        print("Watching", file=sys.stderr)
    with closing(alerts):
        for alert in alerts:
            print(json.dumps(alert.metadata()) if arguments.json else _line(alert), flush=True)
    return OK


def _line(alert: Alert) -> str:
    when = f"{alert.clock:%Y-%m-%d %H:%M:%S}  {span(alert.start_s, alert.end_s)}"
    chance = f"confidence {alert.confidence:.2f} (not calibrated)"
    saved = f"  {alert.clip}" if alert.clip else ""
    return f"{when}  {' '.join(alert.claim.split())}  {chance}{saved}"
