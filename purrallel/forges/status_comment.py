"""Finding the comment that Purrallel has left on an issue."""

from purrallel.forges.api import SUPPRESS_NO_ACCESS
from purrallel.forges.forge import Forge
from purrallel.models.goals.forge import COMMENT_MARKER, Comment


def find_status_comment(forge: Forge, issue: int) -> Comment | None:
    """Anyone can type the mark, so the comment must also be by the token's own account."""
    marked = [item for item in forge.iter_comments(issue) if item.body.startswith(COMMENT_MARKER)]
    if not marked:
        return None
    with SUPPRESS_NO_ACCESS:
        account = forge.get_account()
        return next((item for item in marked if item.author == account), None)
    # A CI job's token, or one with few scopes, may not ask whose it is.
    trusted = (item for item in marked if _is_bot(item.author) or forge.can_write(item.author))
    return next(trusted, None)


def _is_bot(login: str) -> bool:
    return login.endswith("[bot]")
