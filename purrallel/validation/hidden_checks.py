"""Hidden checks. They have an environment of their own, and only their verdict leaves it."""

import tempfile
from dataclasses import replace
from pathlib import Path

from purrallel.models.goals.resolved_spec import ValidationConfig
from purrallel.models.results.evidence import (
    CheckBaseline,
    Diagnostic,
    Evidence,
    Prover,
    Strength,
    Verdict,
)
from purrallel.models.snapshots import Snapshot
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.validation.rules.outcomes import FAILING, filter_by_outcome, get_outcomes
from purrallel.validation.rules.provers import select_strongest
from purrallel.validation.runs.results import store_evidence


def create_hidden_environment(
    env: SandboxEnvironment, spec: ValidationConfig, visible: list[CheckBaseline]
) -> SandboxEnvironment:
    """The hidden checks' environment. Its output is dropped, since proposers can read the log."""
    known = [name for name in spec.known_failing if name != "all"]
    if "all" in spec.known_failing:  # All that the user was shown, and no hidden test.
        known += [
            test
            for baseline in visible
            for test in filter_by_outcome(get_outcomes(baseline, baseline.run), *FAILING)
        ]
    hidden_paths = {program.path for program in spec.hidden_programs}
    programs = [program for program in spec.programs if program.path not in hidden_paths]
    hidden = {
        "checks": spec.hidden_checks,
        "programs": (*programs, *spec.hidden_programs),
        "known_failing": tuple(known),
        "junit": (),
        "fault_time": 0,
    }
    directory = Path(tempfile.mkdtemp(prefix="hidden-", dir=env.directory))
    control = replace(env.control, on_output=lambda _data: None)
    return replace(env, terms=spec.model_copy(update=hidden), directory=directory, control=control)


def with_hidden(
    env: SandboxEnvironment, evidence: Evidence, hidden: Evidence, candidate: Snapshot
) -> Evidence:
    """Return the visible checks' `evidence`, with the verdict of the `hidden` ones added."""
    changes: dict[str, object] = {"hidden": store_evidence(env, hidden)}

    if hidden.verdict is Verdict.REJECTED:
        reason = "the visible checks pass, but a hidden check does not"
        changes |= {"verdict": hidden.verdict, "reason": reason, "strength": None, "output": ""}
        changes["proved_by"] = None
        return evidence.model_copy(update=changes)

    changes["reason"] = f"{evidence.reason}. The hidden checks pass"
    if hidden.verdict is Verdict.CHANGED_EXPECTATIONS:
        changes["verdict"] = hidden.verdict
        changes["reason"] = f"{evidence.reason}. A hidden check passes only with its test edits"
        changes["expectations"] = evidence.expectations or candidate.diff
    # The message of a hidden check's error would name its tests.
    codes = {error.code for error in hidden.errors} - {error.code for error in evidence.errors}
    changes["errors"] = evidence.errors + tuple(
        Diagnostic(code=code, message=f"a hidden check reported {code}") for code in sorted(codes)
    )
    if hidden.strength is Strength.PROVED:
        changes["strength"], changes["hollow"] = hidden.strength, False
        # To the hidden checks, their own tests are the base's.
        hidden_prover = Prover.HIDDEN if hidden.prover is Prover.BASE else hidden.prover
        changes["proved_by"] = select_strongest([evidence.prover, hidden_prover])
        changes["mended"] = evidence.mended or ("a hidden check",)
    return evidence.model_copy(update=changes)
