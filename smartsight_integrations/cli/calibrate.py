"""`smartsight calibrate`."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from smartsight import InputError
from smartsight_integrations.cli.flags import add_engine_flags, engine_options
from smartsight_integrations.cli.status import FAILED, OK

if TYPE_CHECKING:
    from smartsight.confidence.rules import Rule
    from smartsight.jobs.evaluation.items import Item
    from smartsight.jobs.evaluation.records import Header, Record


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "calibrate",
        help="fit a model's confidence to labelled questions",
        description="Fit a profile, report it cross-validated, and suggest thresholds.",
    )
    parser.add_argument("labels", metavar="LABELS", help="labelled rows, or saved records")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the profile")
    parser.add_argument(
        "--error-rate",
        type=float,
        default=0.1,
        metavar="X",
        help="the share of accepted answers that may be wrong (default: %(default)s)",
    )
    parser.add_argument("--source", default="", metavar="TEXT", help="credit for the labels")
    add_engine_flags(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    options = engine_options(arguments)
    if not 0 < arguments.error_rate < 1:
        raise InputError(f"--error-rate is a share between 0 and 1, not {arguments.error_rate:g}.")
    from smartsight.jobs.evaluation import calibration
    from smartsight.jobs.evaluation.items import read_items
    from smartsight.jobs.evaluation.records import holds_records, read_records, save_records
    from smartsight.jobs.evaluation.report import summarize
    from smartsight_integrations.cli import tables

    errors: dict[str, str] = {}
    if holds_records(arguments.labels):
        header, records = read_records(arguments.labels)
    else:
        items = read_items(arguments.labels)
        header, records, errors = _gather(arguments, options, items, "support")
        # Another rule gives other open answers, and the formula has to be fitted on those.
        open_ids = {record.id for record in records if record.candidates}
        rule = calibration.best_rule(header, records)
        if rule != header.rule:
            again = [item for item in items if item.id in open_ids]
            header, others, later_errors = _gather(arguments, options, again, rule)
            errors |= later_errors
            records = [record for record in records if record.id not in open_ids] + others
        save_records(arguments.out.with_suffix(".records.jsonl"), header, records)
    tables.print_errors(errors)
    profile = calibration.fit(header, records, arguments.source)
    profile.save(arguments.out)
    unseen = calibration.cross_validate(header, records)
    print("Cross-validated by clip:")
    tables.print_report(summarize(unseen))
    fitted = calibration.fitted_kinds(records)
    for kind, formula in profile.formulas.items():
        is_new = ("open" if kind == "word" else kind) in fitted
        print(f"{kind}: {formula}{'' if is_new else ' (not fitted here)'}")
    for reason in calibration.unused_rows(records):
        print(reason)
    print(f'selection="auto" follows the rule "{profile.rule}".')
    if (best := calibration.best_rule(header, records)) != profile.rule:
        print(f'"{best}" measures better on these records; calibrate from the labels to use it.')
    for kind in fitted:
        if rows := [record for record in unseen if record.kind == kind]:
            print(f"{kind}: {_advice(rows, arguments.error_rate)}")
    print(f"Saved {arguments.out}. Pass it as calibration= or --calibration.")
    return FAILED if errors else OK


def _gather(
    arguments: argparse.Namespace, options: dict[str, Any], items: Sequence[Item], rule: Rule
) -> tuple[Header, list[Record], dict[str, str]]:
    from smartsight.jobs.evaluation.asking import Plan
    from smartsight.jobs.evaluation.calibration import survey_profile
    from smartsight.jobs.evaluation.run import evaluate
    from smartsight_integrations.cli.progress import counting, load_engine

    with TemporaryDirectory() as folder:
        survey = Path(folder) / "survey.json"
        survey_profile(rule).save(survey)
        engine = load_engine(arguments.model, {"calibration": survey} | options, arguments.quiet)
        with counting("Asking", arguments.quiet) as show:
            saved = arguments.out.with_suffix(f".{rule}.jsonl")
            return evaluate(engine, items, saved, Plan(compare=False), show)


def _advice(records: Sequence[Record], error_rate: float) -> str:
    from smartsight.jobs.evaluation.metrics import threshold_for
    from smartsight.jobs.evaluation.report import outcomes

    if not (found := threshold_for(*outcomes(records), error_rate)):
        return (
            f"no threshold keeps errors to {error_rate:.0%} on these labels. "
            "Few rows cannot show a low error rate, so more rows may find one."
        )
    threshold, share = found
    threshold = math.ceil(threshold * 100) / 100
    return f"min_confidence={threshold:g} keeps errors to {error_rate:.0%} and accepts {share:.0%}."
