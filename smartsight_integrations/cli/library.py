"""`smartsight index` and `smartsight search`."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from smartsight import StoreError
from smartsight.base.files import user_path
from smartsight.options import IndexOptions
from smartsight_integrations.cli.flags import add_flags, add_quiet_flag, given_options
from smartsight_integrations.cli.status import FAILED, OK
from smartsight_integrations.cli.workers import add_ray_flags, runner_for

if TYPE_CHECKING:
    from smartsight.library.library import Library

_LOADING = "device", "local_files_only"


def add_command(commands: Any) -> None:
    index = commands.add_parser(
        "index",
        help="add videos to a library",
        description="Embed what is new and drop what is gone. Exits with 1 if a file fails.",
    )
    index.add_argument("paths", nargs="+", metavar="PATH", help="videos, or folders of them")
    index.add_argument(
        "--prune", action="store_true", help="also drop videos whose disk may only be unplugged"
    )
    add_flags(index, "indexing", IndexOptions)
    add_ray_flags(index)
    index.set_defaults(run=run_index)
    search = commands.add_parser("search", help="find moments in a library")
    search.add_argument("query", metavar="QUERY")
    search.add_argument("--count", type=int, default=5, metavar="N", help="(default: 5)")
    search.add_argument("--json", action="store_true", help="print a JSON object for each")
    add_flags(search, "model", IndexOptions, only=_LOADING)
    search.set_defaults(run=run_search)
    for parser in (index, search):
        parser.add_argument(
            "--store", type=Path, required=True, metavar="FOLDER", help="the library"
        )
        add_quiet_flag(parser)


def run_index(arguments: argparse.Namespace) -> int:
    options = given_options(arguments, IndexOptions)
    runner = runner_for(arguments)
    from smartsight import Library
    from smartsight_integrations.cli.progress import counting

    with counting("Indexing", arguments.quiet) as show:
        library = Library(arguments.store, **options)
        changes = library.add(
            arguments.paths, on_progress=show, runner=runner, prune=arguments.prune
        )
    for path, reason in changes.skipped.items():
        print(f"smartsight: skipped {path!r}: {reason}", file=sys.stderr)
    for reason in changes.failed.values():
        print(f"smartsight: {reason}", file=sys.stderr)
    print(changes)
    return FAILED if changes.failed else OK


def run_search(arguments: argparse.Namespace) -> int:
    for hit in open_library(arguments).search(arguments.query, arguments.count):
        shot = hit.segment
        if arguments.json:
            print(json.dumps(hit.metadata()))
        else:
            said = f"  {' '.join(shot.all_text.split())[:100]}".rstrip()
            print(f"{hit.relevance:.2f}  {shot.file_path}, {shot.times}{said}")
    return OK


def open_library(arguments: argparse.Namespace) -> Library:
    """Open an existing library. A misspelt folder must not become a new, empty one."""
    from smartsight import Library
    from smartsight.library.store import FILE_NAME
    from smartsight_integrations.cli.progress import tidy_loading_bars

    if not (user_path(arguments.store) / FILE_NAME).exists():
        raise StoreError(f"There is no store in {str(arguments.store)!r}. Run smartsight index.")
    tidy_loading_bars(arguments.quiet)
    given = given_options(arguments, IndexOptions)
    return Library(arguments.store, **{name: given[name] for name in _LOADING if name in given})
