"""`smartsight calibrate`."""

import argparse
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from smartsight import InputError
from smartsight.base.files import user_path
from smartsight_integrations.cli.flags import add_engine_flags, engine_options
from smartsight_integrations.cli.status import FAILED, OK

if TYPE_CHECKING:
    from smartsight import SmartSight
    from smartsight.confidence.rules import Rule
    from smartsight.jobs.evaluation.items import Item
    from smartsight.jobs.evaluation.records import Header, Record


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "calibrate",
        help="fit a model's confidence to labelled questions, or to a folder of videos",
        description="Fit a profile, report it cross-validated, and suggest thresholds.",
    )
    parser.add_argument(
        "labels",
        metavar="LABELS",
        help="labelled rows, saved records, or a folder of videos without labels",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the profile")
    parser.add_argument(
        "--error-rate",
        type=float,
        default=0.1,
        metavar="X",
        help="the share of accepted answers that may be wrong (default: %(default)s)",
    )
    parser.add_argument("--source", default="", metavar="TEXT", help="credit for the labels")
    parser.add_argument(
        "--clips",
        type=int,
        default=60,
        metavar="N",
        help="the most clips to take from a folder (default: %(default)s)",
    )
    add_engine_flags(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    options = engine_options(arguments)
    if not 0 < arguments.error_rate < 1:
        raise InputError(f"--error-rate is a share between 0 and 1, not {arguments.error_rate:g}.")
    if user_path(arguments.labels).is_dir():
        return _without_labels(arguments, options)
    from smartsight.jobs.evaluation import calibration
    from smartsight.jobs.evaluation.items import read_items
    from smartsight.jobs.evaluation.records import holds_records, read_records, save_records
    from smartsight.jobs.evaluation.report import summarize
    from smartsight.jobs.evaluation.trimming import trim_threshold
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
    if found := trim_threshold(unseen, arguments.error_rate):
        print(
            f'on_low_confidence="trim": min_confidence={_rounded_up(found[0]):g} keeps unsupported '
            f"words to {arguments.error_rate:.0%} and keeps {found[1]:.0%} of the text."
        )
    print(f"Saved {arguments.out}. Pass it as calibration= or --calibration.")
    return FAILED if errors else OK


def _without_labels(arguments: argparse.Namespace, options: dict[str, Any]) -> int:
    from smartsight.confidence.profile import profile_for
    from smartsight.jobs.evaluation import unlabelled
    from smartsight.jobs.evaluation.asking import Plan
    from smartsight.jobs.evaluation.calibration import fit_unlabelled
    from smartsight.jobs.evaluation.run import evaluate
    from smartsight_integrations.cli import tables
    from smartsight_integrations.cli.progress import counting

    if arguments.clips < unlabelled.FEWEST_CLIPS:
        raise InputError(f"--clips has to be {unlabelled.FEWEST_CLIPS} or more.")
    clips, errors = unlabelled.clips_in(user_path(arguments.labels), arguments.clips)
    # The captions tell of the picture, so speech has no say in their truth.
    with _surveying(arguments, options | {"evidence": "even"}, "support") as engine:
        with counting("Describing", arguments.quiet) as show:
            scenes = arguments.out.with_suffix(".scenes")
            items = unlabelled.constructed_items(engine, clips, scenes, show)
        with counting("Asking", arguments.quiet) as show:
            saved = arguments.out.with_suffix(".unlabelled.jsonl")
            header, records, unasked = evaluate(engine, items, saved, Plan(compare=False), show)
    tables.print_errors(errors | unasked)
    profile = fit_unlabelled(header, records)
    profile.save(arguments.out)
    for kind, formula in profile.formulas.items():
        print(f"{kind}: {formula}")
    print(f"Saved {arguments.out}. Pass it as calibration= or --calibration.")
    print("It was fitted without labels, so answers under it do not count as calibrated.")
    if profile_for(header.weights, None).weights:
        print("This model's shipped profile had labels, so prefer it with the default settings.")
    return FAILED if errors or unasked else OK


def _gather(
    arguments: argparse.Namespace, options: dict[str, Any], items: Sequence[Item], rule: Rule
) -> tuple[Header, list[Record], dict[str, str]]:
    from smartsight.jobs.evaluation.asking import Plan
    from smartsight.jobs.evaluation.run import evaluate
    from smartsight_integrations.cli.progress import counting

    with (
        _surveying(arguments, options, rule) as engine,
        counting("Asking", arguments.quiet) as show,
    ):
        saved = arguments.out.with_suffix(f".{rule}.jsonl")
        return evaluate(engine, items, saved, Plan(compare=False), show)


@contextmanager
def _surveying(
    arguments: argparse.Namespace, options: dict[str, Any], rule: Rule
) -> Iterator[SmartSight]:
    from smartsight.jobs.evaluation.calibration import survey_profile
    from smartsight_integrations.cli.progress import load_engine

    with TemporaryDirectory() as folder:
        survey = Path(folder) / "survey.json"
        survey_profile(rule).save(survey)
        yield load_engine(arguments.model, {"calibration": survey} | options, arguments.quiet)


def _rounded_up(threshold: float) -> float:
    return math.ceil(threshold * 100) / 100


def _advice(records: Sequence[Record], error_rate: float) -> str:
    from smartsight.jobs.evaluation.metrics import threshold_for
    from smartsight.jobs.evaluation.report import outcomes

    if not (found := threshold_for(*outcomes(records), error_rate)):
        return (
            f"no threshold keeps errors to {error_rate:.0%} on these labels. "
            "Few rows cannot show a low error rate, so more rows may find one."
        )
    threshold, share = found
    threshold = _rounded_up(threshold)
    return f"min_confidence={threshold:g} keeps errors to {error_rate:.0%} and accepts {share:.0%}."
