"""Removing the goal's secrets from a workspace's changed files, before any is stored."""

import mmap
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from purrallel.models.keys import Extras
from purrallel.support.files import open_atomic
from purrallel.support.redaction import Redactor, redact
from purrallel.support.text import escape_unprintable
from purrallel.support.units import MIB

type Secrets = Mapping[str, str]
"""Maps each secret to its description, such as "the value of API_TOKEN from `--env`"."""


def describe_secrets(extras: Extras) -> dict[str, str]:
    return {secret: f"the value of {source}" for secret, source in extras.secrets.items()}


def remove_leaks(tree: Path, paths: list[str], secrets: Secrets) -> tuple[list[str], list[str]]:
    """Redact the files at `paths` in place. Return those that can be stored, and the leaks.

    A file with a secret in its path or its link target cannot be stored.
    """
    storable, leaks = [], list[str]()
    for name in sorted(paths):
        path = tree / name
        target = str(path.readlink()) if path.is_symlink() else ""
        if secret := next((s for s in secrets if s in name or s in target), None):
            leaks.append(f"the path or link {redact(name, secrets)} contains {secrets[secret]}")
            continue
        storable.append(name)
        if not target and (locations := sorted(set(_find_leaks(path, secrets)))):
            descriptions = dict(locations)  # A URL and its password are one leak.
            leaks += (f"{name}:{line} contains {text}" for line, text in descriptions.items())
            _redact_file(path, secrets)
    return storable, list(map(escape_unprintable, leaks))


def _find_leaks(path: Path, secrets: Secrets) -> Iterator[tuple[int, str]]:
    """Yield the line number of each secret's first occurrence, and the secret's description."""
    with path.open("rb") as file:
        if not os.fstat(file.fileno()).st_size:
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            for secret, description in secrets.items():
                if (index := data.find(secret.encode())) >= 0:
                    chunks = (data[i : min(i + MIB, index)] for i in range(0, index, MIB))
                    yield 1 + sum(chunk.count(b"\n") for chunk in chunks), description


def _redact_file(path: Path, secrets: Secrets) -> None:
    with path.open("rb") as original, open_atomic(path) as replacement:
        os.fchmod(replacement.fileno(), os.fstat(original.fileno()).st_mode)
        redactor = Redactor(secrets, replacement.write, patterns=())
        shutil.copyfileobj(original, redactor)
        redactor.close()
