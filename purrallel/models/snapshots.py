"""Commits as the artifact store keeps them: a goal's base, and the work that lies on it."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import BaseModel, Field

from purrallel.models.ids import Commit, Digest
from purrallel.support.model import DisplayText, Model, add_field


class Pack(Model):
    """A git pack of what `commit` and its recent history need, and the packs before it lack."""

    digest: Digest
    size: int
    commit: Commit
    adds: tuple[str, ...]
    """The first digits of the ids of the commits and the annotated tags that it adds."""
    submodule: str = ""
    """The path of the submodule that it belongs to, if it is not the repository's own."""
    is_reached: bool = True
    """Whether the base has `commit` in its history. If not, no sandbox may see the whole pack."""


class Base(Model):
    """The commit that work starts from, packed with recent history and its submodules."""

    commit: Commit
    packs: tuple[Digest, ...]
    shallow: tuple[Commit, ...] = ()
    """The commits whose parents the packs leave out."""
    ignored: str = ""
    """The user's ignore rules that are not in the commit."""
    layer: Digest | None = None
    """For a task, the bundle of the objects that `commit` has and the packs lack."""
    tags: dict[str, Commit] = add_field({})
    """The tags on the packed commits: each one's name, and the id of its object."""
    contents: tuple[Pack, ...] = add_field(())
    """What is in each of the packs, so that the project's later bases can share them."""

    @property
    def described(self) -> tuple[Pack, ...]:
        """`contents`. A base that has none keeps all of the repository in its first pack."""
        fallback = (
            Pack(digest=digest, size=0, commit=self.commit, adds=()) for digest in self.packs[:1]
        )
        return self.contents or tuple(fallback)

    @property
    def own_packs(self) -> list[Pack]:
        """The packs of the repository itself, without those of its submodules."""
        return [pack for pack in self.described if not pack.submodule]


def iter_bases(value: object) -> Iterator[Base]:
    """Yield every base that a model names, at any depth."""
    if isinstance(value, Base):
        yield value
    elif isinstance(value, BaseModel | list | tuple):
        for part in vars(value).values() if isinstance(value, BaseModel) else value:
            yield from iter_bases(part)


class Change(Model):
    """One changed file. A binary file has no line counts."""

    path: DisplayText
    added: int | None
    removed: int | None


class Snapshot(Model):
    """An agent's work as a commit on the base: a candidate, or partial work."""

    commit: Commit
    base: Commit
    bundle: Digest
    diff: Digest
    files: int
    changes: Annotated[tuple[Change, ...], Field(max_length=100)]
    """The first 100 changed files. `files` says how many there are in all."""
    large_files: tuple[Digest, ...] = ()
    """The LFS files that the commit points at, and the base does not."""
    litter: tuple[DisplayText, ...] = add_field(())
    """The first of the agent's temporary files, which the commit excludes."""
    omissions: tuple[DisplayText, ...] = add_field(())
    """The other changes in the work tree that the commit lacks, one line for each reason."""
    agent_summary: DisplayText = add_field("")
    """The agent's final message. It is unverified, and never evidence."""
    is_draft: bool = add_field(False)
    """Whether the commit has yet to pass the user's hooks, or to be signed."""
    is_finished: bool = add_field(False)
    """For partial work, whether its agent submitted it, and only a hook or signing failed."""
