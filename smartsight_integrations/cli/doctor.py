"""`smartsight doctor`."""

import argparse
import json
from dataclasses import asdict
from typing import Any

from smartsight_integrations.cli.status import FAILED, OK


def add_command(commands: Any) -> None:
    purpose = "check this machine on a tiny model, and name the best model that fits"
    parser = commands.add_parser(
        "doctor", help=purpose, description=f"{purpose.capitalize()}. It downloads nothing."
    )
    parser.add_argument(
        "--device", help="cpu, mps, cuda or cuda:N; by default a GPU if there is one"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from smartsight.jobs import doctor
    from smartsight_integrations.cli.progress import tidy_loading_bars

    tidy_loading_bars(quiet=True)
    facts = doctor.describe(arguments.device)
    if not arguments.json:  # first, so that they are there even if a check ends the process
        print("\n".join(f"{name}: {value}" for name, value in facts.items()), flush=True)
    checks = doctor.check(arguments.device)
    if arguments.json:
        print(json.dumps(facts | {"checks": list(map(asdict, checks))}))
    else:
        portable, *others = checks
        print(f"{portable.name}: {portable.seconds:.3f} s")
        for check in others:
            verdict = "agrees" if check.passed else "DIFFERS"
            detail = f"with a gap of {check.difference:.1g} at most in {check.same_tokens} tokens"
            print(f"{check.name}: {check.seconds:.3f} s; {verdict}, {detail}")
    return OK if all(check.passed for check in checks) else FAILED
