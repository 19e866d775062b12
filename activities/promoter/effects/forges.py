"""Writing to a forge, once. Each write first looks for what an earlier try may have left."""

from collections.abc import Iterator
from contextlib import contextmanager

from purrallel.activities.promoter.effects.effect_request import EffectRequest, Result
from purrallel.forges.api import ForgeError
from purrallel.forges.forge import Forge
from purrallel.forges.hosts import connect, get_profile
from purrallel.forges.status_comment import find_status_comment
from purrallel.models.goals.forge import PullState, Repository, extract_managed_section
from purrallel.models.results.effects import (
    CommitStatus,
    ExecutionReport,
    FactKind,
    ForgeWrite,
    IssueComment,
    PullRequest,
    PullText,
    hash_normalized_text,
)
from purrallel.sandbox.spec import StoppedError

_RETRY_DELAYS = (2, 10)
"""The seconds before the second and the third try of a write that no delivery waits for."""


def write(request: EffectRequest, proposal: ForgeWrite) -> Result:
    tries = sum(fact.kind is FactKind.EXECUTION for fact in request.effect.facts)
    if (
        proposal.optional
        and tries
        and request.take_lease.stop.wait(_RETRY_DELAYS[min(tries, 2) - 1])
    ):
        raise StoppedError
    try:
        with _connect(request, proposal) as forge:
            return Result(ExecutionReport.DONE, _write(forge, proposal))
    except ForgeError as error:
        return Result(
            ExecutionReport.UNANSWERED if error.may_have_written else ExecutionReport.REFUSED,
            str(error),
        )


def get_closed_reason(request: EffectRequest, number: int) -> str | None:
    """Say why commits must not be pushed to this pull request, where nobody would see them."""
    assert request.terms.forge is not None
    try:
        with _connect(request, request.terms.forge) as forge:
            pull = forge.get_pull(number)
    except ForgeError as error:
        return str(error)
    if pull.state is PullState.OPEN:
        return None
    hint = f"`purrallel retry {request.effect.goal}` opens a new one."
    return f"{pull.url} has been {pull.state}, so nothing was pushed. {hint}"


def get_token(request: EffectRequest, repository: Repository) -> str:
    """The goal's token is for its pull request's forge, so no other is given it."""
    own = request.terms.forge
    variable = get_profile(repository).token_variable
    return request.secrets.get(variable, "") if own and own.api == repository.api else ""


@contextmanager
def _connect(request: EffectRequest, repository: Repository) -> Iterator[Forge]:
    def wait(seconds: float) -> None:
        name = get_profile(repository).name
        request.take_lease.output.write(f"{name} asks for a pause of {seconds:.0f} s.\n".encode())
        if request.take_lease.stop.wait(seconds):
            raise StoppedError

    with connect(repository, get_token(request, repository), wait, request.network) as forge:
        yield forge


def _write(forge: Forge, proposal: ForgeWrite) -> str:
    match proposal:
        case PullRequest(head=head, target=target, title=title, body=body):
            # A closed one counts, or a retry would open what a person has turned down.
            pull = forge.find_pull(head, target)
            return (pull or forge.open_pull(head, target, title, body, draft=proposal.draft)).url
        case PullText(number=number, body=body):
            old = forge.get_pull(number).body
            if hash_normalized_text(own := extract_managed_section(old)) != proposal.digest:
                forge.edit_pull(number, old.replace(own, body) if own else f"{old}\n\n{body}")
        case CommitStatus(commit=commit, description=description):
            if description not in forge.list_statuses(commit):
                forge.set_status(commit, description)
        case IssueComment(issue=issue, body=body):
            if (comment := find_status_comment(forge, issue)) is None:
                forge.add_comment(issue, body)
            elif hash_normalized_text(comment.body) != proposal.digest:
                forge.edit_comment(issue, comment.id, body)
    return ""
