"""Refusing an untracked script that contains a secret, before it is uploaded as an artifact."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from purrallel.client.submission.secret_values import find_secrets
from purrallel.git.checkout import Checkout
from purrallel.models.errors import BadInput
from purrallel.models.ids import Commit
from purrallel.support.secret_patterns import SECRET_NAME, SECRET_PATTERNS
from purrallel.validation.rules.outcomes import matches_any

# A variable and its literal value. `$` and backticks expand, except inside single quotes.
_SHELL_ASSIGNMENT = re.compile(
    r"""(?m)(?:^[ \t]*|[;&|][ \t]*|\b(?:export|env|local|readonly|-x)[ \t]+|[ \t](?=[A-Z_\d]+=))"""
    r"""(\w+)=(?:'([^'\n]+)'|"([^"$`]+)"|([^\s"'$`;&|()\[\]{},]+))(?![^\s;&|])"""
)
_STRING_ASSIGNMENT = re.compile(r"""\b(\w{1,80})["'\]]{0,2} *[:=] *["']([^\s"'$`{]+)["']""")
_DIGEST = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def require_no_secrets(
    scripts: Mapping[Path, Path],
    known_secrets: Collection[str],
    allowed_globs: Collection[str],
    checkout: Checkout,
    base: Commit,
) -> None:
    """Raise `BadInput` if a script has a secret that `base` lacks. `scripts` maps each script's
    path to the copy that would be uploaded."""
    for path, copy in scripts.items():
        is_in_checkout = path.is_relative_to(checkout.root) and ".git" not in path.parts
        if matches_any(name := os.path.relpath(path, checkout.root), tuple(allowed_globs)):
            continue
        with copy.open("rb") as file:
            if b"\0" in (head := file.read(8000)):  # A compiled program.
                continue
            text = (head + file.read()).decode("utf-8-sig", errors="replace")

        secrets = {*_iter_secrets(text), *(secret for secret in known_secrets if secret in text)}
        for secret in sorted(secrets, key=text.find):
            if checkout.git.try_run("grep", "-qFf-", base, stdin=secret.encode()) is not None:
                continue
            line_number = text.count("\n", 0, text.find(secret)) + 1
            argument = os.path.relpath(path, checkout.root / checkout.subdirectory)
            copy_hint = f"pass the file with `--copy {argument}`, or " if is_in_checkout else ""
            raise BadInput(
                f"{name if is_in_checkout else path}:{line_number} contains a secret, and an "
                f"untracked script is stored with the goal. To keep the secret private, {copy_hint}"
                "remove it from the file and pass it with `--env NAME`."
            )


def _iter_secrets(text: str) -> Iterator[str]:
    for pattern in SECRET_PATTERNS:
        for match in pattern.find_matches(text):
            secret = match["secret" if "secret" in match.re.groupindex else 0]
            yield from find_secrets("token" if pattern.is_conclusive else "", secret)
    for name, *values in _SHELL_ASSIGNMENT.findall(text):
        if not _DIGEST.fullmatch(value := "".join(values)) or SECRET_NAME.search(name):
            yield from find_secrets(name, value)
    # In source code, a name such as `key` is common, so the value must look generated too.
    for name, value in _STRING_ASSIGNMENT.findall(text):
        if SECRET_NAME.search(name) and find_secrets(name, value):
            yield from find_secrets("", value)
