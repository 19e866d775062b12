"""The list of commands in `--help`: under headings, each with the whole of its first sentence."""

from typing import Any

from typer.core import TyperGroup


def make_group_class(headings: dict[str, list[str]] | None = None) -> type[TyperGroup]:
    """Make a class for `Typer(cls=)`. `headings` has command names; the default is one list."""

    class Group(TyperGroup):
        def format_commands(self, ctx: Any, formatter: Any) -> None:
            width = max(map(len, self.commands))
            for heading, names in (headings or {"Commands": list(self.commands)}).items():
                rows = [
                    (name.ljust(width), _get_first_sentence(self.commands[name].help))
                    for name in names
                ]
                with formatter.section(heading):
                    formatter.write_dl(rows)

    return Group


def _get_first_sentence(docstring: str | None) -> str:
    return " ".join((docstring or "").split()).partition(". ")[0].removesuffix(".")
