"""The observer: a separate, read-only process that samples a destination twice.

Its JSON query on standard input never includes the expected result. It imports little, since every
delivery waits for it.
"""

import json
import os
import subprocess
import sys
import time

SAMPLE_INTERVAL = 0.1
"""Seconds between the samples, for a destination that may be slow to show a change."""
TOKEN = "PURRALLEL_FORGE_TOKEN"
_MAX_COMMITS = 10_000
Sample = dict[str, object]


def branch(repo: str, ref: str, since: str, remote: str | None = None) -> Sample:
    """Its tip, and then every other commit that it has gained since `since`.

    For a branch of a `remote`, `repo` takes the commits that it lacks.
    """
    local = ("for-each-ref", "--format=%(objectname) %(refname)")
    listed = _run_git(repo, *(("ls-remote", remote) if remote else local), ref)
    tips = [line.split()[0] for line in listed if line.split()[1] == ref]
    if remote and tips and not _run_git(repo, "rev-list", "--ignore-missing", "-1", *tips, "--"):
        only = ("--no-tags", "--no-write-fetch-head", "--recurse-submodules=no")
        _run_git(repo, "fetch", "--quiet", *only, remote, ref)
    later = _run_git(repo, "rev-list", f"-{_MAX_COMMITS}", *tips, f"^{since}", "--") if tips else []
    if len(later) == _MAX_COMMITS:
        raise ValueError(f"{ref} has gained over {_MAX_COMMITS:,} commits")
    return {"found": list(dict.fromkeys(tips + later)), "detail": "".join(tips)}


def file(path: str, or_else: str = "") -> Sample:
    import hashlib
    from pathlib import Path

    if not Path(path).exists():
        return {"error": f"it is not here, but it may be on {or_else}"} if or_else else {}
    data = Path(path).read_bytes()
    digest = hashlib.sha256(data).hexdigest()
    return {"found": [digest], "detail": f"{len(data)} bytes, with the SHA-256 {digest}"}


def query_forge(look: str, forge: str, **query: str) -> Sample:
    from purrallel.activities.promoter.effects import forge_queries
    from purrallel.forges.hosts import connect
    from purrallel.models.goals.forge import Repository

    with connect(Repository.model_validate_json(forge), os.environ[TOKEN]) as connected:
        sample: Sample = getattr(forge_queries, look)(connected, **query)
    return sample


def _run_git(repo: str, *arguments: str) -> list[str]:
    command = ["git", "-C", repo, "--no-replace-objects", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
    if result.returncode:
        raise ValueError(result.stderr.strip())
    return result.stdout.splitlines()


def _sample(look: str, **query: str) -> Sample:
    try:
        sample: Sample = (
            query_forge(look, **query) if "forge" in query else globals()[look](**query)
        )
    except Exception as error:  # A failed query is not evidence of absence.
        return {"error": str(error) or repr(error)}
    return sample


if __name__ == "__main__":
    query = json.loads(sys.stdin.read() or sys.exit())  # Its worker may have died before asking.
    first = _sample(**query)
    time.sleep(SAMPLE_INTERVAL if {"remote", "forge"} & query.keys() else SAMPLE_INTERVAL / 10)
    json.dump([first, _sample(**query)], sys.stdout)
