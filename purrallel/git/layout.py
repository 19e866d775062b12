"""Making a repository by writing its files."""

from collections.abc import Iterable
from pathlib import Path

from purrallel.models.snapshots import Base


def init_repository(
    directory: Path, base: Base, alternates: Iterable[Path | str], config: str = ""
) -> None:
    """Write an empty repository that uses `alternates`. This is much faster than `git init`."""
    for part in ("objects/info", "refs/heads", "info", "hooks"):
        (directory / part).mkdir(parents=True, exist_ok=True)
    sha256 = "[extensions]\nobjectFormat = sha256\n" if len(base.commit) == 64 else ""
    version = f"[core]\nrepositoryFormatVersion = {int(bool(sha256))}\n"
    (directory / "config").write_text(version + sha256 + config)
    (directory / "HEAD").write_text("ref: refs/heads/work\n")
    (directory / "objects/info/alternates").write_text("".join(f"{path}\n" for path in alternates))
    if base.shallow:
        (directory / "shallow").write_text("".join(f"{commit}\n" for commit in base.shallow))
