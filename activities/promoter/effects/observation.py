"""Starts the observer's process, and sends it a query."""

import json
import subprocess
import sys
from pathlib import Path

from pydantic import TypeAdapter

from purrallel.activities.promoter.effects import forges, observer, targets
from purrallel.activities.promoter.effects.effect_request import EffectRequest
from purrallel.forges.git_access import get_push_url
from purrallel.git.git import Git
from purrallel.models.goals.forge import Repository
from purrallel.models.results.effects import (
    CommitStatus,
    CreateArtifact,
    IssueComment,
    MoveRef,
    PullRequest,
    PullText,
    Push,
    Sample,
)

_SAMPLES = TypeAdapter(tuple[Sample, Sample])
_TIMEOUT = 4000  # Longer than a forge may ask an observer to wait.


class Observation:
    """One observer. It may be started early, since it looks at nothing until it is asked to."""

    def __init__(self, request: EffectRequest) -> None:
        self._request = request
        needs_packages = isinstance(request.effect.proposal, Repository)
        self._process = subprocess.Popen(
            [sys.executable, "-P", *([] if needs_packages else ["-S"]), observer.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=Git(Path(), _get_credentials(request) | request.network.variables).environment,
        )

    def collect_samples(self) -> tuple[Sample, Sample]:
        try:
            query = json.dumps(_build_query(self._request)).encode()
            stdout, _ = self._process.communicate(query, _TIMEOUT)
        finally:
            self.close()
        if code := self._process.returncode:
            raise subprocess.CalledProcessError(code, "the observer")
        return _SAMPLES.validate_json(stdout)

    def close(self) -> None:
        with self._process:
            self._process.kill()


def _get_credentials(request: EffectRequest) -> dict[str, str]:
    match proposal := request.effect.proposal:
        case Repository():
            return {observer.TOKEN: forges.get_token(request, proposal)}
        case MoveRef() | Push():
            return {k: v for k, v in _get_git(request).variables.items() if k != "GIT_DIR"}
        case _:
            return {}


def _get_git(request: EffectRequest) -> Git:
    return targets.get_target(request.terms, request.take_lease.host.root, request.secrets).git


def _build_query(request: EffectRequest) -> dict[str, str]:
    spec = request.terms
    match proposal := request.effect.proposal:
        case MoveRef(repo=repo, base=base, branch=branch):
            query = {"look": "branch", "repo": repo, "since": base, "ref": f"refs/heads/{branch}"}
            if spec.cluster:
                query |= {"repo": str(_get_git(request).directory), "remote": repo}
            return query
        case Push(branch=branch):  # Someone may have pushed on top of it already.
            git = _get_git(request)
            query = {"repo": str(git.directory), "remote": get_push_url(git, request.remote)}
            return query | {
                "look": "branch",
                "since": spec.base.commit,
                "ref": f"refs/heads/{branch}",
            }
        case PullRequest(head=head, target=target):
            query = {"look": "pull_request", "head": head, "target": target}
        case PullText(number=number):
            query = {"look": "pull_text", "number": str(number)}
        case CommitStatus(commit=commit):
            query = {"look": "statuses", "commit": commit}
        case IssueComment(issue=issue):
            query = {"look": "comment", "issue": str(issue)}
        case _:
            assert isinstance(proposal, CreateArtifact)
            query = {"look": "file", "path": str(request.outputs / proposal.id)}
            return query | ({"or_else": "another promoter's disk"} if spec.cluster else {})
    return query | {"forge": proposal.model_dump_json(include={*Repository.model_fields})}
