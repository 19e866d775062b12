"""The command reference, from the commands themselves. `make reference` writes it to the docs."""

import inspect
from collections.abc import Iterator
from typing import Any

import typer

from purrallel.transport.cli.main import build_app

_HEADER = """\
# Command reference

Generated from the code by `make reference`. [Commands](commands.md) explains goal files, JSON
output and exit codes. An option marked … may be repeated.
"""


def render_reference() -> str:
    sections = _iter_sections("purrallel", typer.main.get_command(build_app()))
    return "\n".join([_HEADER, *sections])


def _iter_sections(path: str, command: Any) -> Iterator[str]:
    visible = [param for param in command.params if not param.hidden]
    arguments = [
        _format_parameter(param) for param in visible if param.param_type_name == "argument"
    ]
    yield f"## `{' '.join([path, *arguments])}`\n\n{inspect.cleandoc(command.help or '')}\n"
    if rows := [
        f"| {_escape_cell(f'`{_format_parameter(param)}`')} | {_escape_cell(param.help or '')} |\n"
        for param in visible
    ]:
        yield f"| argument or option | meaning |\n|---|---|\n{''.join(rows)}"
    for name, subcommand in getattr(command, "commands", {}).items():
        if not subcommand.hidden:
            yield from _iter_sections(f"{path} {name}", subcommand)


def _format_parameter(parameter: Any) -> str:
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return str(value)
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {value}{' …' if parameter.multiple else ''}"


def _escape_cell(text: str) -> str:
    return text.replace("|", r"\|")


if __name__ == "__main__":
    print(render_reference(), end="")
