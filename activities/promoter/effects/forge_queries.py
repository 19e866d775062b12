"""The observer's forge queries. Each function returns the fields of a `Sample`."""

from purrallel.forges.forge import Forge
from purrallel.forges.status_comment import find_status_comment
from purrallel.models.goals.forge import extract_managed_section
from purrallel.models.results.effects import hash_normalized_text


def pull_request(forge: Forge, head: str, target: str) -> dict[str, object]:
    pull = forge.find_pull(head, target)
    return {"found": [pull.target], "detail": pull.url} if pull else {}


def pull_text(forge: Forge, number: str) -> dict[str, object]:
    return {
        "found": [hash_normalized_text(extract_managed_section(forge.get_pull(int(number)).body))]
    }


def statuses(forge: Forge, commit: str) -> dict[str, object]:
    return {"found": list(map(hash_normalized_text, forge.list_statuses(commit)))}


def comment(forge: Forge, issue: str) -> dict[str, object]:
    own = find_status_comment(forge, int(issue))
    return {"found": [hash_normalized_text(own.body)], "detail": f"comment {own.id}"} if own else {}
