"""Making a resolved spec usable on a cluster, whose workers do not have the checkout."""

import os
from pathlib import Path
from typing import Any

from purrallel.git.checkout import Checkout
from purrallel.models.errors import BadInput
from purrallel.models.goals.goal_file import DEFAULTS_FILE, with_defaults
from purrallel.models.goals.resolved_spec import Program
from purrallel.models.goals.spec import GoalSpec
from purrallel.models.remotes import get_mount_path, strip_credentials
from purrallel.support.text import ignore_notice, to_one_line


def get_remote_url(checkout: Checkout, remote: str) -> str:
    url = strip_credentials(checkout.get_remote_url(remote))
    try:
        get_mount_path(url)
    except ValueError as error:
        raise BadInput(
            f"A cluster cannot use the remote {remote} ({to_one_line(url, 200)}): {error}. "
            "Correct it with `git remote set-url`."
        ) from None
    return url


def get_project_path(checkout: Checkout) -> str:
    """Return the path that identifies a project: its checkout, or on a cluster its mount point."""
    spec = GoalSpec(objective="Any")
    if (defaults := checkout.git.try_run("cat-file", "blob", f"HEAD:{DEFAULTS_FILE}")) is not None:
        spec = with_defaults(spec, os.fsencode(defaults), ignore_notice)
    return (
        get_mount_path(get_remote_url(checkout, spec.remote))
        if spec.cluster
        else str(checkout.root)
    )


def require_environment(spec: GoalSpec) -> None:
    if spec.image is None and spec.setup is None:
        raise BadInput(
            "A cluster's workers have none of your dependencies. Name an `image`, or the `setup` "
            "that installs them. If there are none, write: setup = []"
        )


def relocate_fields(fields: dict[str, Any], checkout: Checkout) -> dict[str, Any]:
    """Rewrite the `fields` of a resolved spec, so that none refers to `checkout`."""
    url = get_remote_url(checkout, fields["remote"])
    mount_path = Path(get_mount_path(url))

    def move_program(program: Program) -> Program:
        if not (path := Path(program.path)).is_relative_to(checkout.root):
            return program
        return program.model_copy(
            update={"path": str(mount_path / path.relative_to(checkout.root))}
        )

    return fields | {
        "remote_url": url,
        "checkout": str(mount_path),
        "shell": fields["shell"].portable,
        "programs": tuple(map(move_program, fields["programs"])),
        "hidden_programs": tuple(map(move_program, fields["hidden_programs"])),
    }
