"""The engine's options as command-line flags."""

import argparse
from collections.abc import Collection
from typing import Any, Literal, get_args, get_origin

from smartsight.options import DEFAULT_MODEL, LoadOptions, OptionGroup, Options


def add_quiet_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def add_server_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--server", metavar="URL", help="use the model of this `smartsight serve`")


def add_engine_flags(parser: argparse.ArgumentParser) -> None:
    add_quiet_flag(parser)
    add_flags(parser, "model", LoadOptions).add_argument(
        "--model", default=DEFAULT_MODEL, help="a hub id or a folder (default: %(default)s)"
    )
    add_flags(parser, "answering", Options).add_argument(
        "--no-cache", action="store_true", help="keep no timeline of the video on disk"
    )


def add_flags(
    parser: argparse.ArgumentParser,
    title: str,
    options: type[OptionGroup],
    only: Collection[str] = (),
) -> Any:
    group = parser.add_argument_group(title)
    for name in only or options.model_fields:
        field = options.model_fields[name]
        default = "" if field.default in (None, ()) else f" (default: {field.default})"
        group.add_argument(
            f"--{name.replace('_', '-')}",
            default=argparse.SUPPRESS,
            help=f"{field.description}{default}",
            **_flag_kind(field.annotation),
        )
    return group


def given_options(arguments: argparse.Namespace, options: type[OptionGroup]) -> dict[str, Any]:
    """Return the options that were given as flags. This checks them before any model loads."""
    return options.take(dict(vars(arguments))).model_dump(exclude_unset=True)


def engine_options(arguments: argparse.Namespace) -> dict[str, Any]:
    from platformdirs import user_cache_path

    options = given_options(arguments, LoadOptions) | given_options(arguments, Options)
    usual = str(user_cache_path("smartsight") / "timelines")
    folder = None if arguments.no_cache else options.get("timeline_cache", usual)
    return options | {"timeline_cache": folder}


def _flag_kind(annotation: Any) -> dict[str, Any]:
    if annotation is bool:
        return {"action": argparse.BooleanOptionalAction}
    if get_origin(annotation) is tuple:
        return {"action": "append", "metavar": "TEXT"}
    for member in (annotation, *get_args(annotation)):
        if get_origin(member) is Literal:
            return {"choices": get_args(member)}
        if member in (int, float):
            return {"metavar": "N" if member is int else "X"}
    return {}
