"""Reads the public surface of the code that is installed, and compares it with a release's.

At a release, record its surface with:

    python -m tests.unit.release.surface > tests/unit/release/surface.txt

Each line of that file is an item, and then its parts, with bars between them:

    name         it exists
    name=value   it has this value, or this default
    name!        the caller must give it
    2:name       it may be given by position, as the second argument
"""

import annotationlib
import asyncio
import enum
import importlib
import inspect
import pkgutil
import re
import typing
from pathlib import Path

import typer
from fastapi.openapi.utils import get_openapi
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel
from starlette.routing import Mount

import purrallel
from purrallel.client.submission.local_check import CheckReport
from purrallel.host.settings import Settings
from purrallel.transport.api import link, operators
from purrallel.transport.api.app import create_app
from purrallel.transport.cli.main import build_app
from purrallel.transport.mcp.server import create_server
from purrallel.transport.purrlink.settings import LinkSettings
from purrallel.workers.board.settings import BoardSettings

ROOT = Path(__file__).parents[3]
HEADER = "# The public surface of the last release. surface.py explains it, and writes it.\n"

_PART = re.compile(r"(?:(?P<position>\d+):)?(?P<name>[^=!]+)(?P<rule>!|=.*)?")
_MISSING = object()


# The snapshot file, and the comparison


def dump(surface):
    lines = (" | ".join([item, *parts]) + "\n" for item, parts in sorted(surface.items()))
    return HEADER + "".join(lines)


def load(text):
    rows = (line.split(" | ") for line in text.splitlines() if not line.startswith("#"))
    return {item: parts for item, *parts in rows}


def find_breaking_changes(released, current):
    """Return a sentence for each change that could break a user of `released`."""
    changes = []
    for item, parts in released.items():
        if item in current:
            changes += [f"{item}: {change}" for change in _iter_broken_parts(parts, current[item])]
        else:
            changes.append(f"{item} is gone")
    return changes


def _iter_broken_parts(released, current):
    before, after = (
        {part["name"]: part for part in map(_PART.fullmatch, parts)}
        for parts in (released, current)
    )
    for name, old in before.items():
        if (new := after.get(name)) is None:
            yield f"`{name}` is gone"
            continue
        moved = old["position"] not in (None, new["position"])
        changed = old["rule"] not in (None, "!", new["rule"]) and new["rule"] != "!"
        if moved or changed:
            yield f"`{old[0]}` became `{new[0]}`"
    for name, new in after.items():
        if new["rule"] == "!" and (name not in before or before[name]["rule"] != "!"):
            yield f"`{name}` is now required"


def _format_literal(value):
    """Write a value in the same way in every process, and wherever its class is defined."""
    if isinstance(value, enum.Enum):
        return _format_literal(value.value)
    if isinstance(value, BaseModel):
        given = value.model_dump(mode="json", exclude_defaults=True)
        return f"{type(value).__name__}({given or ''})"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(_format_literal, value)))}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_format_literal, value))}]"
    return "<function>" if callable(value) else repr(value)


# Python


# What the docs show besides `purrallel.__all__` and the models of `_MODEL_MODULES`.
_DOCUMENTED_MEMBERS = {
    "purrallel.Core": """embedded submit revise retry merge merge_branch rollback goal goals
        schedule schedules wait approve reject cancel logs artifacts call_tool effect
        unsettled_effects applied_messages knowledge link execute get_operation holder accounts
        limits prices policy issue_token signers audit __aenter__ __aexit__""",
    "purrallel.Link": "send read pages execute who presence standing __aenter__ __aexit__",
    "purrallel.Consumer": "catch_up",
    "purrallel.Inbox": "messages",
    "purrallel.knowledge.Claim": "changed",
    "purrallel.checkpoints": "verify",
    "purrallel.audit": "verify_log",
    "purrallel.archive": "export",
    "core.knowledge": "add edit decide history search pack",
    "core.artifacts": "get",
}
_MODEL_MODULES = ("purrallel.commands", "purrallel.knowledge")


def list_documented_names():
    yield "purrallel.__all__"
    yield from (f"purrallel.{name}" for name in purrallel.__all__)
    for owner, members in _DOCUMENTED_MEMBERS.items():
        yield from (f"{owner}.{member}" for member in members.split())
    for module in _MODEL_MODULES:
        for name, value in vars(importlib.import_module(module)).items():
            if inspect.isclass(value) and value.__module__ == module and name[0] != "_":
                yield f"{module}.{name}"


def read_python_surface(names):
    """Look each name up as a user's program would, so that it may be defined anywhere."""
    core = purrallel.Core("http://board.invalid", "token")  # It connects only when it is used.
    # An instance also shows the methods that it delegates to another object.
    instances = {
        "purrallel.Core": core,
        "core.knowledge": core.knowledge,
        "core.artifacts": core.artifacts("project"),
    }
    surface = {}
    for name in names:
        path, _, last = name.rpartition(".")
        try:
            owner = instances.get(path) or pkgutil.resolve_name(path)
        except ImportError, AttributeError:
            continue
        if (parts := describe(owner, last)) is not None:
            surface[f"python {name}"] = parts
    return surface


def describe(owner, name):
    """Return the parts of a module's, class's or instance's attribute. None if it has no such."""
    kind = owner if inspect.isclass(owner) else type(owner)
    value = getattr(owner, name, _MISSING)
    if value is _MISSING:
        return None
    if name == "__all__":
        return sorted(value)
    if inspect.isclass(value):
        return _describe_class(value)
    if inspect.isfunction(value) or inspect.ismethod(value):
        declared = inspect.getattr_static(kind, name, None)
        takes_self = owner is kind and inspect.isfunction(declared)
        on_class = ["on the class"] if isinstance(declared, classmethod | staticmethod) else []
        return [_get_function_kind(value), *on_class, *_iter_parameters(value, takes_self)]
    if isinstance(value, str | int | float):
        return ["attribute", f"value={_format_literal(value)}"]
    return ["attribute"]


def _get_function_kind(function):
    if inspect.iscoroutinefunction(function):
        return "async def"
    return "async generator" if inspect.isasyncgenfunction(function) else "def"


def _describe_class(kind):
    parts = ["class"]
    if issubclass(kind, Exception):
        parts += [f"is {base.__name__}" for base in kind.__mro__[1:-2]]
    if issubclass(kind, enum.Enum):
        return parts + [
            f"{name}={_format_literal(member)}" for name, member in kind.__members__.items()
        ]
    if issubclass(kind, BaseModel):
        kind.model_rebuild(raise_errors=False)
        for name, field in kind.model_fields.items():
            parts += [name + _format_field_rule(field)]
            parts += [f"{name} as {field.alias}"] if field.alias else []
            parts += [f"{name} may be {choice}" for choice in _list_choices(field.annotation)]
        return parts
    if inspect.isfunction(kind.__init__):
        parts += _iter_parameters(kind.__init__, takes_self=True)
    return parts


def _format_field_rule(field):
    if field.is_required():
        return "!"
    return "" if field.default_factory else f"={_format_literal(field.default)}"


def _list_choices(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return list(map(_format_literal, typing.get_args(annotation)))
    return [choice for inner in typing.get_args(annotation) for choice in _list_choices(inner)]


def _iter_parameters(function, takes_self):
    listed = list(
        inspect.signature(
            function, annotation_format=annotationlib.Format.FORWARDREF
        ).parameters.values()
    )[takes_self:]
    for position, param in enumerate(listed, 1):
        rule = "!" if param.default is param.empty else f"={_format_literal(param.default)}"
        yield {
            param.POSITIONAL_ONLY: f"argument {position}{rule}",
            param.POSITIONAL_OR_KEYWORD: f"{position}:{param.name}{rule}",
            param.VAR_POSITIONAL: "*args",
            param.KEYWORD_ONLY: f"{param.name}{rule}",
            param.VAR_KEYWORD: "**kwargs",
        }[param.kind]


def read_json_surface():
    """The fields that `--json` prints at any depth, by their paths and not by their classes."""
    surface = {}

    def visit(schema, path, models):
        schema = models[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
        for name, field in schema.get("properties", {}).items():
            surface.setdefault(f"json {path}", []).append(name)
            visit(field, f"{path}.{name}", models)
        for inner in [*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")]:
            if inner:
                visit(inner, path, models)

    for name, model in {"goal": purrallel.GoalView, "check": CheckReport}.items():
        schema = model.model_json_schema(mode="serialization")
        visit(schema, name, schema["$defs"])
    return {item: sorted(set(fields)) for item, fields in surface.items()}


# The command line


def read_cli_surface(command=None, path="cli purrallel"):
    command = command or typer.main.get_command(build_app())
    inner = getattr(command, "commands", {})
    parts = ["runs alone"] if inner and command.invoke_without_command else []
    parts += command.context_settings.get("help_option_names", ())
    arguments = [param for param in command.params if param.param_type_name == "argument"]
    for param in command.params:
        if param in arguments:
            names = [f"argument {arguments.index(param) + 1}"]
        else:
            value = "" if param.is_flag else " VALUE"
            names = [flag + value for flag in (*param.opts, *param.secondary_opts)]
        unset = param.default is None or param.default is False
        rule = "!" if param.required else "" if unset else f"={_format_literal(param.default)}"
        parts += [names[0] + rule, *names[1:]]
        parts += [f"{names[0]} repeats"] if param.multiple or param.nargs == -1 else []

    surface = {path: parts}
    for name, subcommand in inner.items():
        surface |= read_cli_surface(subcommand, f"{path} {name}")
    return surface


# HTTP and MCP


def read_http_surface():
    """The board's API and the console, put together as the service does but with no database."""
    app = create_app(None, None, None, None)
    link.install(app, None)
    operators.install(app, {})
    return _describe_routes(app, "")


def _describe_routes(app, prefix):
    schema = get_openapi(title="Routes", version="0", routes=app.routes)
    models = schema.get("components", {}).get("schemas", {})
    surface = {}
    for route in iter_route_contexts(app.routes):
        if isinstance(mount := route.original_route, Mount):
            if mount.routes:
                surface |= _describe_routes(mount.app, prefix + mount.path)
            else:
                surface[f"http {prefix}{mount.path}/* GET"] = []
            continue
        path = re.sub(r"\{[^}]*\}", "*", prefix + route.path)  # A caller never sees these names.
        for method in route.methods:
            operation = schema["paths"].get(route.path_format, {}).get(method.lower(), {})
            surface[f"http {path} {method}"] = _describe_operation(operation, models)
    return surface


def _describe_operation(operation, models):
    """Only the top-level fields: `read_json_surface` covers the nested models."""
    parts = [
        f"{param['in']} {param['name']}{_format_schema_rule(param['schema'], param['required'])}"
        for param in operation.get("parameters", ())
        if param["in"] != "path"
    ]
    for content in operation.get("requestBody", {}).get("content", {}).values():
        parts += [
            f"body {field}" for field in _list_inputs(_resolve_model(content["schema"], models))
        ]
    for status, response in operation.get("responses", {}).items():
        if status < "400":
            parts += [f"status {status}"]
            for content in response.get("content", {}).values():
                fields = _resolve_model(content["schema"], models).get("properties", ())
                parts += [f"reply {name}" for name in fields]
    return parts


def _resolve_model(schema, models):
    """The object that a JSON schema describes, or that it describes a list of."""
    schema = schema.get("items", schema)
    return models[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def _list_inputs(schema):
    return [
        name + _format_schema_rule(field, name in schema.get("required", ()))
        for name, field in schema.get("properties", {}).items()
    ]


def _format_schema_rule(schema, required):
    if required:
        return "!"
    default = schema.get("default")
    return "" if default is None or isinstance(default, dict) else f"={_format_literal(default)}"


def read_mcp_surface():
    surface = {}
    for tool in asyncio.run(create_server(None).list_tools()):
        replied = (tool.output_schema or {}).get("properties", ())
        surface[f"mcp {tool.name}"] = _list_inputs(tool.input_schema) + [
            f"reply {e}" for e in replied
        ]
    return surface


# Environment variables


def read_environment_surface():
    """The fields of the settings classes, and any other variable that the source names in full."""
    paths = (ROOT / "purrallel").rglob("*.py", recurse_symlinks=True)
    source = "".join(path.read_text() for path in paths)
    surface = {f"env {name}": [] for name in re.findall(r'"(PURRALLEL_\w*[A-Z])"', source)}
    for settings in (Settings, BoardSettings, LinkSettings):
        for name, field in settings.model_fields.items():
            variable = settings.model_config["env_prefix"] + name.upper()
            surface[f"env {variable}"] = [f"setting{_format_field_rule(field)}"]
    return surface


def read_release_surface():
    """Everything to record at a release. A variable counts if it is a setting or is documented."""
    docs = "".join(path.read_text() for path in ROOT.glob("docs/**/*.md"))
    documented = {f"env {name}" for name in re.findall(r"PURRALLEL_\w+", docs)}
    variables = {
        k: parts for k, parts in read_environment_surface().items() if parts or k in documented
    }
    python = read_python_surface(list_documented_names())
    return (
        python
        | read_json_surface()
        | read_cli_surface()
        | read_http_surface()
        | read_mcp_surface()
        | variables
    )


if __name__ == "__main__":
    print(dump(read_release_surface()), end="")
