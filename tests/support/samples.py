"""Small, valid values for the tests that talk to Furrboard directly."""

from purrallel.models.goals.resolved_spec import Author, ResolvedSpec, Shell
from purrallel.models.results.evidence import Baseline, Evidence, Footprint, Strength, Verdict
from purrallel.models.snapshots import Base, Snapshot

DIGEST = "d" * 64
BASELINE = Baseline(checks=(), results=DIGEST)


def make_spec(
    agents=1, attempts=3, checkout="/code/bills", objective="fix the rounding bug", **overrides
):
    defaults = {
        "checks": ("true",),
        "agent_cmds": ("true",) * agents,
        "base": Base(commit="b" * 40, packs=(DIGEST,)),
        "shell": Shell(home="/home/user", path=("/usr/bin",)),
        "author": Author(name="Tester", email="tester@localhost"),
    }
    return ResolvedSpec(
        objective=objective, attempts=attempts, checkout=checkout, **defaults | overrides
    )


def make_snapshot(number=1):
    return Snapshot(
        commit=f"{number:040x}", base="b" * 40, bundle=DIGEST, diff=DIGEST, files=0, changes=()
    )


def make_evidence(commit, verdict=Verdict.VALIDATED, strength=Strength.PROVED):
    footprint = Footprint(paths=("bills.py",), complete=True, revertible=True, patch=DIGEST)
    judgement = {"verdict": verdict, "strength": strength, "reason": "why"}
    return Evidence(commit=commit, results=DIGEST, footprint=footprint, **judgement)
