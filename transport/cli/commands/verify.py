"""`purrallel verify` and `export`: verifying and archiving a delivery's signed record."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from purrallel.client.stack.checkpoint_copies import DECISION
from purrallel.host.home import Home
from purrallel.models.errors import BadInput, NotVerified, PurrallelError, Unavailable
from purrallel.models.ids import get_goal_id
from purrallel.models.views import GoalView
from purrallel.support.files import hash_file
from purrallel.support.text import to_one_line
from purrallel.support.units import MIB
from purrallel.transport.cli.options import AsJson, GoalName, make_argument, make_option
from purrallel.transport.cli.output.terminal import (
    ExitCode,
    notify,
    print_error,
    print_json,
    print_line,
)
from purrallel.transport.cli.session import get_credentials, get_goal, with_core

if TYPE_CHECKING:  # The signing library is slow to load, and `audit list` does not need it.
    from purrallel.checkpoints import Verified

Keys = Annotated[
    list[Path] | None,
    make_option(
        "--key", "PATH", "A trusted public key, or a directory of them. Default: this machine's."
    ),
]


def get_trusted_keys(keys: list[Path] | None) -> list[Path]:
    return keys or [
        directory for directory in [Home.resolve().trust_directory] if directory.is_dir()
    ]


def read_signed(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(32 * MIB + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > 32 * MIB:
        raise NotVerified(f"{path} is over the limit of 32 MiB, so Purrallel did not sign it.")
    return data


def verify(
    name: Annotated[str, make_argument("GOAL|FILE", "A goal, or a checkpoint.")],
    keys: Keys = None,
    rerun: Annotated[bool, typer.Option("--rerun", help="Also run the checks again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check the signatures on a goal's checkpoint and decision. A file needs no running stack."""
    is_file = os.path.isfile(name) or "/" in name or name.endswith(".json")  # noqa: PTH113
    goal = None if is_file else get_goal(name)
    try:
        verified = _verify_files(
            Path(name) if goal is None else _get_checkpoint_path(goal), goal, get_trusted_keys(keys)
        )
        if rerun:
            _rerun_checks(verified)
    except NotVerified as error:
        print_error(str(error))
        if as_json:
            print_json(goal, verified=False, error=str(error))
        raise typer.Exit(ExitCode.NOT_ACHIEVED) from None

    if as_json:
        fields: dict[str, Any] = {
            "goal": verified.checkpoint.goal,
            "commit": verified.checkpoint.candidate.commit,
        }
        fields["proved_by"] = verified.checkpoint.evidence.prover
        print_json(goal, **fields, verified=True, decided=bool(verified.decision), rerun=rerun)
    else:
        _print_verified(verified, rerun)


def export(
    goal: GoalName,
    output: Annotated[Path | None, make_option("--output", "FILE", "Default: GOAL.tar.gz.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a goal's whole record to an archive, with checksums."""
    from purrallel import archive

    path = output or Path(f"{Path(get_goal_id(goal)).name}.tar.gz")
    if os.path.lexists(path):
        raise BadInput(f"{path} exists. Remove it, or name another file with --output.")
    missing = with_core(lambda core: archive.export(core, get_goal_id(goal), path))
    if missing:
        notify(f"Left out, since they are past retention or not yours: {', '.join(missing)}")
    if as_json:
        print_json(archive=str(path.absolute()), sha256=hash_file(path), missing=missing)
    else:
        print_line(f"Wrote {path}")


def _get_checkpoint_path(goal: GoalView) -> Path:
    if goal.checkpoint is None:
        raise NotVerified(f"{goal.goal} is {goal.state}, with no validated candidate to verify.")
    return Path(goal.checkpoint)


def _verify_files(path: Path, goal: GoalView | None, keys: list[Path]) -> Verified:
    from purrallel import checkpoints

    decision_path, diff = path.with_name(DECISION), path.with_name("change.diff")
    decision = read_signed(decision_path) if decision_path.exists() else None
    verified = checkpoints.verify(read_signed(path), decision, keys=keys)
    signed = verified.checkpoint
    if diff.is_file() and hash_file(diff) != signed.candidate.diff:
        raise NotVerified(f"The SHA-256 of {diff} differs from the checkpoint's diff.")
    if goal and (signed.attempt, signed.candidate.commit) != (goal.chosen, goal.commit):
        raise NotVerified(
            f"{path} was signed for {signed.attempt}, not for the candidate of {goal.goal}. "
            "Delete it, and run the command again."
        )
    return verified


def _rerun_checks(verified: Verified) -> None:
    from purrallel.client.rerun import rerun_checkpoint

    url, token = get_credentials()
    notify("Running the checks again, on the base and on the candidate.")
    try:
        mismatches = rerun_checkpoint(url, token, verified.checkpoint, notify)
    except PurrallelError as error:
        reason = to_one_line(str(error)[-500:], 500)
        raise Unavailable(f"The checks could not be run again: {reason}") from None
    if mismatches:
        lines = "".join(f"\n  {to_one_line(mismatch, 300)}" for mismatch in mismatches[:20])
        raise NotVerified(f"The signatures hold, but a new validation disagrees:{lines}")


def _print_verified(verified: Verified, rerun: bool) -> None:
    signed, decision = verified.checkpoint, verified.decision
    by = f" by {signed.evidence.prover}" if signed.evidence.prover else ""
    rows = [
        ("Objective", to_one_line(signed.objective.text, 200)),
        ("Candidate", f"{signed.candidate.commit}, on {signed.base.commit[:7]}"),
        ("Evidence", f"{signed.evidence.strength}{by}: {to_one_line(signed.evidence.reason, 300)}"),
        ("Validator", f"{signed.at:%Y-%m-%d %H:%M} UTC, with the key {verified.validator_key}"),
    ]
    if decision:
        approved = f"; {decision.approval.by} approved it" if decision.approval else ""
        rows += [("Decision", f"{decision.ruling.risk}: {decision.ruling.why}{approved}")]
        rows += [("Effect", f"{effect.proposal}: {effect.state}") for effect in decision.effects]
        key = verified.promoter_key
        rows += [("Promoter", f"{decision.at:%Y-%m-%d %H:%M} UTC, with the key {key}")]
    else:
        rows += [("Decision", f"there is no {DECISION} beside it, so this shows no delivery")]
    if rerun:
        rows += [("Rerun", "every test had the same outcome")]

    print_line(("Verified", "bold green"), f": {signed.attempt}")
    for label, line in rows:
        print_line((f"  {label:<11}", "bold"), line)
