"""Which repository a checkout's pull requests are opened in. For a fork, that is its parent."""

from contextlib import suppress

from purrallel.credentials.providers import read_variable
from purrallel.forges.api import ForgeError
from purrallel.forges.git_access import get_push_url
from purrallel.forges.hosts import (
    Host,
    connect,
    is_repository_path,
    require_token,
    resolve_host,
    resolve_remote,
)
from purrallel.git.checkout import Checkout
from purrallel.models.errors import BadInput
from purrallel.models.goals.forge import ForgeKind, Lineage, Repository
from purrallel.models.goals.spec import Criteria
from purrallel.models.remotes import Location
from purrallel.support.text import Notify, to_one_line


def resolve_repository(checkout: Checkout, goal: Criteria, notify: Notify) -> Repository:
    host, location = _resolve_remote_host(checkout, goal.remote)
    pushed_to, configured = host.extract_path(location), _get_configured_path(goal, host)
    if not pushed_to:
        in_ci = read_variable("GITHUB_REPOSITORY") if host.forge is ForgeKind.GITHUB else ""
        if not is_repository_path(path := configured or in_ci):
            raise BadInput(f"The remote {goal.remote} names no repository. Set `pr_repo`.")
        return host.get_repository(path)

    if lineage := _fetch_lineage(
        host.get_repository(pushed_to), notify, is_expected=not configured
    ):
        pushed_to, parent = (
            lineage.path,
            lineage.parent and (_get_upstream_path(checkout, host) or lineage.parent),
        )
    else:
        parent = _get_upstream_path(checkout, host)
        if (
            configured and not location.host
        ):  # A directory's path need not be any repository's name.
            pushed_to = configured

    target = configured or parent or pushed_to
    if target.lower() == pushed_to.lower():
        return host.get_repository(pushed_to)
    if not configured:
        notify(
            f"{goal.remote} is a fork, so the pull request is for {target}. `pr_repo` changes that."
        )
    return host.get_repository(target, fork=pushed_to)


def _resolve_remote_host(checkout: Checkout, remote: str) -> tuple[Host, Location]:
    """Go by the address as it is written, or else by what git's `insteadOf` makes of it."""
    written = checkout.git.try_run("config", f"remote.{remote}.pushurl") or checkout.get_remote_url(
        remote
    )
    try:
        location, real = Location.parse(written), Location.parse(get_push_url(checkout.git, remote))
    except ValueError as error:
        raise BadInput(f"The remote {remote} has a bad address: {error}. Correct it.") from None
    return resolve_remote([location, real], f"The remote {remote}")


def _get_configured_path(goal: Criteria, host: Host) -> str | None:
    gh_repo = read_variable("GH_REPO") if host.forge is ForgeKind.GITHUB else ""
    if goal.pr_repo or not gh_repo:
        return goal.pr_repo
    with suppress(ValueError):
        # As for `gh`, it is a URL or `[HOST/]OWNER/NAME`.
        has_hostname = gh_repo.count("/") == 2 and "://" not in gh_repo and "@" not in gh_repo
        location = Location.parse(f"https://{gh_repo}" if has_hostname else gh_repo)
        if location.host and resolve_host(location, "GH_REPO") != host:
            raise BadInput(f"GH_REPO is on another server than the remote {goal.remote}. Unset it.")
        if path := host.extract_path(location):
            return path
    raise BadInput(
        f"GH_REPO is {to_one_line(gh_repo, 100)}. Write it like OWNER/NAME, or unset it."
    )


def _fetch_lineage(repository: Repository, notify: Notify, *, is_expected: bool) -> Lineage | None:
    """A forge that is down need not hold up the work, since the pull request comes last."""
    try:
        with connect(repository, require_token(repository), _raise_rate_limit) as forge:
            return forge.get_lineage()
    except ForgeError as error:
        if error.status == 401:  # The goal would keep this token, so no retry could succeed.
            raise BadInput(str(error)) from None
        if is_expected:
            notify(
                f"{repository.repository} cannot be read now, so the goal may end blocked. {error}"
            )
        return None


def _raise_rate_limit(_seconds: float) -> None:
    raise ForgeError("The forge's rate limit is used up.")


def _get_upstream_path(checkout: Checkout, host: Host) -> str | None:
    """The repository of the remote that, by convention, a fork's clone has for its parent."""
    if url := checkout.git.try_run("config", "remote.upstream.url"):
        with suppress(BadInput, ValueError):
            location = Location.parse(url)
            return (
                host.extract_path(location) if resolve_host(location, "upstream") == host else None
            )
    return None
