"""Signing and filtering with the user's own git settings, outside every sandbox.

git reads the checkout's settings, but writes its objects elsewhere. It has no terminal, so a key
that needs a passphrase must be in an agent.
"""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from purrallel.git.git import GitError
from purrallel.models.errors import Unavailable
from purrallel.models.goals.resolved_spec import Author, ResolvedSpec
from purrallel.support.text import to_one_line

_TIMEOUT_SECONDS = 120
_FORWARDED_VARIABLE = re.compile(
    r"HOME|PATH|USER|LOGNAME|TZ|TMPDIR|XDG_\w+|GIT_CONFIG\w*|GIT_EXEC_PATH|GNUPGHOME|GITSIGN_\w+"
    r"|SSH_(AUTH_SOCK|ASKPASS\w*)|(WAYLAND_)?DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS"
)


@dataclass(frozen=True)
class UserGit:
    checkout: Path
    variables: Mapping[str, str]
    objects: Path

    def run_text(self, *arguments: str, stdin: bytes = b"", **extra_env: str) -> str:
        fixed_env = {"LC_ALL": "C", "GIT_OBJECT_DIRECTORY": str(self.objects)}
        with subprocess.Popen(
            ["git", "-C", self.checkout, "-c", "core.fsmonitor=false", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**self.variables, **fixed_env, **extra_env},
            start_new_session=True,
        ) as git:
            try:
                stdout, stderr = git.communicate(stdin, _TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(git.pid, signal.SIGKILL)
                stdout, stderr = b"", f"it gave no answer in {_TIMEOUT_SECONDS} seconds".encode()
        if git.wait():
            raise GitError("with your settings", stderr.decode(errors="replace").strip()[-2000:])
        return os.fsdecode(stdout).removesuffix("\n")

    def clean(self, name: str, path: str, data: bytes) -> str:
        """Pass a file through the clean filter `name`, and return the id of the stored blob."""
        with tempfile.NamedTemporaryFile("w", prefix="purrallel-") as attributes:
            print(f"* filter={name}", file=attributes, flush=True)
            forced = ["-c", f"core.attributesFile={attributes.name}"]
            forced += ["-c", f"filter.{name}.required=true"]  # Or else git would ignore a failure.
            if (
                self.run_text(*forced, "check-attr", "-z", "filter", "--", path).split("\0")[2]
                != name
            ):
                raise GitError("check-attr", "the checkout's attributes now name another filter")
            return self.run_text(
                *forced, "hash-object", "-w", "--stdin", f"--path={path}", stdin=data
            )


def read_git_env(spec: ResolvedSpec) -> dict[str, str]:
    """Return what a goal's commits need of this shell's environment."""
    is_needed = not spec.cluster and (spec.commits.is_signed or spec.commits.filters)
    return _read_environment() if is_needed else {}


def find_signing_error(checkout: Path, signer: Author) -> str | None:
    """Sign a trial commit just as a worker would. If that fails, say why, and what to do."""
    identity = {f"GIT_{role}_NAME": signer.name for role in ("AUTHOR", "COMMITTER")}
    identity |= {f"GIT_{role}_EMAIL": signer.email for role in ("AUTHOR", "COMMITTER")}
    with tempfile.TemporaryDirectory(prefix="purrallel-") as directory:
        git = UserGit(checkout, _read_environment() | identity, Path(directory))
        try:
            git.run_text("commit-tree", "-S", git.run_text("mktree"), stdin=b"A trial signature\n")
        except GitError as error:
            return (
                f"commit.gpgSign is set, but git could not sign "
                f"({to_one_line(error.stderr, 300)}). "
                "Check the key, and unlock it in gpg-agent or with `ssh-add`."
            )
    return None


def require_signing(spec: ResolvedSpec) -> None:
    """Raise if an earlier goal's commits are signed, and this shell cannot sign."""
    signer = spec.commits.committer or spec.author
    if spec.commits.is_signed and (reason := find_signing_error(Path(spec.checkout), signer)):
        raise Unavailable(reason)


def _read_environment() -> dict[str, str]:
    return {
        name: value for name, value in os.environ.items() if _FORWARDED_VARIABLE.fullmatch(name)
    }
