"""A goal's whole record as one archive, which `sha256sum --check SHA256SUMS` can check."""

import json
import tarfile
import tempfile
from pathlib import Path

from purrallel.client.core import Core
from purrallel.client.stack.checkpoint_copies import CHECKPOINT, DECISION
from purrallel.models.errors import Refused
from purrallel.models.ids import Digest
from purrallel.models.results.evidence import Evidence
from purrallel.models.views import AuditEvent, GoalView
from purrallel.support.files import hash_file, open_atomic


async def export(core: Core, goal: str, path: Path) -> list[str]:
    """Write a goal's record as a `.tar.gz`, and return the names of any parts that are missing."""
    view = await core.goal(goal)
    with tempfile.TemporaryDirectory(prefix="purrallel-") as temporary:
        directory = Path(temporary)
        missing = await _collect_files(core, view, directory)
        files = sorted(entry for entry in directory.rglob("*") if entry.is_file())
        sums = (f"{hash_file(entry)}  {entry.relative_to(directory)}\n" for entry in files)
        (directory / "SHA256SUMS").write_text("".join(sums))
        with open_atomic(path) as file, tarfile.open(fileobj=file, mode="w:gz") as archive:
            archive.add(directory, view.goal, filter=_clear_owner)
    return missing


async def _collect_files(core: Core, goal: GoalView, directory: Path) -> list[str]:
    (directory / "goal.json").write_text(goal.model_dump_json(indent=2, exclude={"checkpoint"}))
    (directory / "terms.json").write_text((await core.terms(goal.goal)).model_dump_json(indent=2))
    with (directory / "output.log").open("w", encoding="utf-8") as log:
        position, source = 0, None
        while page := await core.logs(goal.goal, after=position):
            for chunk in page:
                log.write(f"\n==> {chunk.source} <==\n" * (chunk.source != source) + chunk.text)
                position, source = chunk.position, chunk.source

    missing, artifacts = [], core.artifacts(goal.project)
    try:
        await _collect_audit(core, goal, directory)
    except Refused:  # Only an owner may read it.
        missing.append("audit.jsonl")

    pending = list(_list_artifacts(goal).items())
    for name, digest in pending:
        try:
            await artifacts.get_file(digest, directory / name)
        except Refused:
            missing.append(name)
            continue
        if name.endswith("hidden.json"):
            hidden = Evidence.model_validate_json((directory / name).read_bytes())
            pending.append((name.replace("hidden", "hidden-results"), hidden.results))
    return missing


async def _collect_audit(core: Core, goal: GoalView, directory: Path) -> None:
    events: list[AuditEvent] = []
    while page := await core.audit(after=events[-1].position if events else 0, goal=goal.goal):
        events += page
    lines = (json.dumps(event.model_dump(mode="json")) + "\n" for event in events)
    (directory / "audit.jsonl").write_text("".join(lines))
    (directory / "audit-head.json").write_bytes(await core.get_audit_head())


def _list_artifacts(goal: GoalView) -> dict[str, Digest]:
    named = {
        DECISION: goal.decision,
        "baseline.json": goal.baseline.results if goal.baseline else None,
    }
    for attempt in goal.attempts:
        work, evidence = attempt.work, attempt.validation
        parts = {
            "change.diff": work.diff if work else None,
            "change.bundle": work.bundle if work else None,
            "results.json": evidence.results if evidence else None,
            "hidden.json": evidence.hidden if evidence else None,
            "expectations.diff": evidence.expectations if evidence else None,
            CHECKPOINT: attempt.checkpoint,
        }
        parts |= {f"lfs/{oid}": oid for oid in (work.large_files if work else ())}
        named |= {f"attempts/{attempt.id}/{name}": digest for name, digest in parts.items()}
        if attempt.id == goal.chosen:
            named |= {name: parts[name] for name in (CHECKPOINT, "change.diff")}
    return {name: digest for name, digest in named.items() if digest}


def _clear_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry
