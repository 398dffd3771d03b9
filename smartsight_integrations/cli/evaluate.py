"""`smartsight eval`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from smartsight import InputError
from smartsight_integrations._extras import needs_extra
from smartsight_integrations.cli.flags import add_engine_flags, engine_options
from smartsight_integrations.cli.status import FAILED, OK
from smartsight_integrations.cli.workers import add_ray_flags, runner_for

if TYPE_CHECKING:
    from smartsight.jobs.evaluation.items import Item

_BENCHMARKS = ("vript-hal", "event-hallusion", "video-mme", "video-mmmu")


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "eval",
        help="measure answers and confidence on labelled questions",
        description="Measure answers and confidence on labelled questions. A stopped run resumes.",
    )
    parser.add_argument(
        "labels", metavar="LABELS", help="JSON, CSV or TSV, or a benchmark's annotations"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="for the results")
    parser.add_argument("--benchmark", choices=_BENCHMARKS, help="the format of LABELS")
    parser.add_argument("--videos", metavar="FOLDER", help="where a benchmark's videos are")
    parser.add_argument("--limit", type=int, metavar="N", help="ask only the first N rows")
    parser.add_argument(
        "--compare",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="also run greedy decoding, the paper's variants and no video (default: True)",
    )
    parser.add_argument(
        "--chain-of-thought",
        action=argparse.BooleanOptionalAction,
        help="ask for reasoning before a letter, yes or no (default: for benchmarks)",
    )
    parser.add_argument("--rivals", action="store_true", help="also run VCD, TCD and DINO-HEAL")
    parser.add_argument(
        "--saliency-model",
        default="facebook/dinov2-small",
        metavar="NAME",
        help="the DINOv2 for DINO-HEAL (default: %(default)s)",
    )
    parser.add_argument("--tagger", help="the spaCy pipeline for Vript-HAL's rule")
    add_ray_flags(parser)
    add_engine_flags(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    options = engine_options(arguments)
    if arguments.rivals and not arguments.compare:
        raise InputError("--rivals are compared with greedy decoding, so leave out --no-compare.")
    runner = runner_for(arguments)
    with needs_extra("eval", "matplotlib"):
        from smartsight.jobs.evaluation.plot import save_plot
    from smartsight.jobs.engines import LazyEngine
    from smartsight.jobs.evaluation.asking import Plan
    from smartsight.jobs.evaluation.grading import DEFAULT_TAGGER
    from smartsight.jobs.evaluation.report import summarize
    from smartsight.jobs.evaluation.run import evaluate
    from smartsight_integrations.cli import tables
    from smartsight_integrations.cli.progress import counting

    items = _items(arguments)[: arguments.limit]
    chain_of_thought = arguments.chain_of_thought
    if chain_of_thought is None:
        chain_of_thought = bool(arguments.benchmark)
    rivals = arguments.saliency_model if arguments.rivals else None
    plan = Plan(arguments.compare, chain_of_thought, arguments.tagger or DEFAULT_TAGGER, rivals)
    engine = LazyEngine(arguments.model, options)
    saved = arguments.out / "records.jsonl"
    with counting("Asking", arguments.quiet) as show:
        _, records, errors = evaluate(engine, items, saved, plan, show, runner)
    tables.print_errors(errors)
    if records:
        report = summarize(records)
        tables.save_report(report, arguments.out / "report.json")
        save_plot(records, arguments.out / "plot.png")
        tables.print_report(report)
        print(f"Saved records.jsonl, report.json and plot.png in {arguments.out}")
    return FAILED if errors else OK


def _items(arguments: argparse.Namespace) -> list[Item]:
    from smartsight.jobs.evaluation.items import read_items
    from smartsight.jobs.evaluation.paper import read_benchmark

    if bool(arguments.benchmark) != bool(arguments.videos):
        raise InputError("--benchmark and --videos go together.")
    if arguments.benchmark:
        return read_benchmark(arguments.benchmark, arguments.labels, arguments.videos)
    return read_items(arguments.labels)
