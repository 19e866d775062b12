"""A finding as a git tree: the base, and a directory with the finding, script and report."""

from pydantic import ValidationError

from purrallel.git.git import TreeEntry
from purrallel.models.ids import Commit, GoalId
from purrallel.models.results.investigations import Finding
from purrallel.models.results.report import render_finding
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.support.files import open_atomic

_FINDING = "finding.json"


def save_finding(env: GoalEnvironment, finding: Finding) -> None:
    """Save a finding beside the workspace, safe from the agent, for a worker to pick up."""
    with open_atomic(env.directory / _FINDING) as file:
        file.write(finding.model_dump_json().encode())


def load_finding(env: GoalEnvironment) -> Finding | None:
    path = env.directory / _FINDING
    return Finding.model_validate_json(path.read_bytes()) if path.exists() else None


def write_finding_tree(env: GoalEnvironment, goal: GoalId, finding: Finding) -> str:
    files = {
        _FINDING: finding.model_dump_json(indent=2, exclude_defaults=True) + "\n",
        "reproduce.sh": finding.reproduction,
        "report.md": render_finding(goal, env.terms, finding),
    }
    repository = env.repository
    entries = {
        f"{_get_directory(goal)}/{name}": TreeEntry("100644", repository.write(text.encode()))
        for name, text in files.items()
        if text
    }
    commit = repository.create_amended_commit(repository.base.commit, entries)
    return repository.git.run_text("rev-parse", f"{commit}^{{tree}}")


def read_commit_finding(env: GoalEnvironment, goal: GoalId, commit: Commit) -> Finding | None:
    """Return a commit's finding, or None if it holds anything but a finding and its report."""
    git = env.repository.git
    entry = git.read_tree(commit).get(f"{_get_directory(goal)}/{_FINDING}")
    if entry is None or entry.mode != "100644":
        return None
    try:
        finding = Finding.model_validate_json(git.read_blob(entry.object))
    except ValidationError:
        return None
    exact = write_finding_tree(env, goal, finding) == git.run_text(
        "rev-parse", f"{commit}^{{tree}}"
    )
    return finding if exact else None


def _get_directory(goal: GoalId) -> str:
    return f"findings/{goal}"
