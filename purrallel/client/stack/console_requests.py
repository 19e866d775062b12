"""What the console needs to open goals: a shell's variables, and requests to a subprocess.

A goal takes its toolchain and keys from a shell, and a browser has none. So `purrallel ui` forwards
its shell's variables to the board, which runs the command line's code with them.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field

from purrallel.host.settings import Settings
from purrallel.models.ids import GoalId
from purrallel.support.model import DisplayText, Model

Action = Literal["start", "revise", "retry", "merge", "rollback"]

_NAME, _VALUE = r"[A-Za-z_][A-Za-z0-9_]{0,200}", r"[^\x00]*"
_MAX_VALUE_LENGTH = 32_000
_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX")
# None of these can make a process read a file, run a program, or use the machine's cloud account.
_PERSONAL = re.compile(
    r"(ANTHROPIC|OPENAI|AZURE_OPENAI|OPENROUTER|CODEX|GEMINI|GEMINI_CLI|GOOGLE|GOOGLE_GEMINI)"
    r"_(API_KEY|AUTH_TOKEN|AD_TOKEN|BASE_URL|ENDPOINT|CUSTOM_HEADERS|\w*MODEL)"
    r"|CLAUDE_CODE_OAUTH_TOKEN|(GH|GITHUB|GITLAB|GITEA)_(TOKEN|API_URL|URL)|PURRALLEL_WEBHOOK"
    r"|GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)"
)


def filter_personal_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Return a person's own keys, their providers' addresses, and their name for commits."""
    return {name: value for name, value in variables.items() if _PERSONAL.fullmatch(name)}


def list_key_names(variables: Mapping[str, str]) -> list[str]:
    """Return the names of the variables that sign in to a provider or a forge."""
    names = [
        name for name in filter_personal_variables(variables) if name.endswith(("_KEY", "_TOKEN"))
    ]
    return sorted(name for name in (*names, *_CLOUDS) if variables.get(name))


class ForwardedShell(Model):
    folder: Annotated[str, Field(max_length=4096)] = ""
    variables: dict[
        Annotated[str, Field(pattern=f"^{_NAME}$")],
        Annotated[str, Field(pattern=f"^{_VALUE}$", max_length=_MAX_VALUE_LENGTH)],
    ] = Field(default_factory=dict, max_length=2000, repr=False)

    @classmethod
    def from_environment(cls) -> Self:
        """Return the variables to forward: all to the user's own stack, the personal ones to
        another user's, and none to a remote board."""
        settings = Settings.read()
        if settings.url and urlsplit(settings.url).hostname not in ("127.0.0.1", "localhost"):
            return cls()
        is_own_stack = not (settings.url or settings.token)
        environ = os.environ if is_own_stack else filter_personal_variables(os.environ)
        variables = {
            name: value
            for name, value in environ.items()
            if re.fullmatch(_NAME, name) and len(value) <= _MAX_VALUE_LENGTH and _is_utf8(value)
        }
        cwd = str(Path.cwd())
        return cls(folder=cwd if is_own_stack and _is_utf8(cwd) else "", variables=variables)


def _is_utf8(value: str) -> bool:
    return not re.search("[\ud800-\udfff]", value)


class ConsoleRequest(Model):
    """Asks for what `purrallel run`, `revise`, `retry`, `merge` or `rollback` does."""

    action: Action
    subject: str
    """The checkout in which to start a goal, or else the goal to carry on from."""
    text: str
    """The objective, the comment, or the branch to go into."""
    operation: str
    url: str
    token: str = Field(repr=False)
    is_owner: bool
    """Whether the caller owns the stack, and so may have this machine's files read for them."""


class ConsoleReply(Model):
    goal: GoalId | None = None
    notices: tuple[DisplayText, ...] = ()
    code: str = ""
    problem: DisplayText = ""
