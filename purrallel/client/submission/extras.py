"""Reading the values of `--env` and the files of `--copy`. Both are kept like provider keys."""

import base64
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from purrallel.client.submission.secret_values import find_private_values, find_secrets
from purrallel.git.checkout import Checkout
from purrallel.models.errors import BadInput
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.ids import Commit
from purrallel.models.keys import Extras
from purrallel.support.secret_patterns import SECRET_NAME
from purrallel.support.text import Notify, format_list
from purrallel.support.units import MIB, format_size

MAX_COPY_BYTES, MAX_COPY_FILES = 2 * MIB, 200
_MAX_PRIVATE_VALUES = 500
_ASSIGNMENT = re.compile(
    r"""\b(?P<name>\w{1,80})["']? *[:=] *"""
    r"""(?:(?P<quote>["'])(?P<quoted>[^"'\r\n]+)(?P=quote)|["']?(?P<bare>[^\s"',]+))"""
)
_LOCAL_CONFIG_FILE = re.compile(
    r"(.*/)?(\.env(\.(test|local|dev)\w*(\.local)?)?|(local_settings|settings_local)\.py)"
)


def read_extras(
    env: Iterable[str], copies: Iterable[str], checkout: Checkout, base: Commit
) -> Extras:
    """`env` has `NAME=VALUE` or this shell's `NAME`. `copies` are paths within the checkout."""
    variables = dict(map(_parse_variable, env))
    files = {path: _read_file(checkout.root / path) for path in copies}
    if sum(map(len, [*files.values(), *variables.values()])) > MAX_COPY_BYTES:
        raise BadInput(
            f"--copy and --env are over their limit of {format_size(MAX_COPY_BYTES)} together."
        )

    settings = [(name, value, "--env") for name, value in variables.items()]
    for path, data in files.items():
        settings += ((name, value, f"--copy {path}") for name, value in _iter_settings(path, data))
    sources = {
        secret: f"{name} from `{option}`"
        for name, value, option in reversed(settings)
        for secret in find_secrets(name, value)
    }
    uncertain = {line for _, value, _ in settings for line in find_private_values(value)}
    private = {*sources, *sorted(uncertain)[:_MAX_PRIVATE_VALUES]}
    patterns = "\n".join(private).encode()
    public = checkout.git.try_run("grep", "-ohFf-", base, stdin=patterns) if private else None
    private -= set((public or "").split("\n"))
    return Extras(
        variables=variables,
        files={path: base64.b64encode(data).decode() for path, data in files.items()},
        private=tuple(sorted(private)),
        sources={secret: source for secret, source in sources.items() if secret in private},
    )


def reload_extras(spec: ResolvedSpec) -> Extras:
    """Read an earlier goal's variables and files again, from this shell and the checkout."""
    if not (spec.env or spec.copies):
        return Extras()
    checkout = Checkout.discover(Path() if spec.cluster else Path(spec.checkout))
    return read_extras(spec.env, spec.copies, checkout, spec.base.commit)


def list_files_to_copy(
    arguments: Iterable[str], checkout: Checkout, tracked: Mapping[str, object]
) -> list[str]:
    """Return the files that `--copy` names, relative to the root, with directories expanded."""
    paths: dict[str, None] = {}
    for name in arguments:
        path = Path(
            os.path.normpath(checkout.root / checkout.subdirectory / Path(name).expanduser())
        )
        inside = path.is_relative_to(checkout.root)
        if not inside or ".git" in path.relative_to(checkout.root).parts:
            raise BadInput(f"--copy {name} is not in the work tree. Put it there, and ignore it.")
        if not os.path.exists(path):  # noqa: PTH110 (never raises)
            raise BadInput(f"--copy {name}: {path} does not exist. Check the path.")
        inner = (Path(top, entry) for top, _, names in os.walk(path) for entry in sorted(names))
        new_count = 0
        for file in inner if path.is_dir() else [path]:
            if (relative := str(file.relative_to(checkout.root))) not in tracked:
                paths[relative], new_count = None, new_count + 1
            if len(paths) > MAX_COPY_FILES:
                raise BadInput(f"--copy is over its limit of {MAX_COPY_FILES} files. Name fewer.")
        if not new_count:
            raise BadInput(f"--copy {name} adds nothing to the base. Leave it out, or commit it.")
    return list(paths)


def report_ignored_files(checkout: Checkout, copies: Iterable[str], notify: Notify) -> None:
    if omitted := sorted(
        set(filter(_LOCAL_CONFIG_FILE.fullmatch, checkout.list_ignored())) - set(copies)
    ):
        argument = os.path.relpath(
            checkout.root / omitted[0], checkout.root / checkout.subdirectory
        )
        notify(
            f"Ignored files are left out: {format_list(omitted)}. If the checks need one: "
            f"--copy {argument}"
        )


def _parse_variable(argument: str) -> tuple[str, str]:
    name, given, value = argument.partition("=")
    if not given and name not in os.environ:
        raise BadInput(f"--env {name}: this shell has no such variable. Export it, and try again.")
    value = value if given else os.environ[name]
    if re.search("[\ud800-\udfff]", value):
        raise BadInput(f"--env {name}: its value is not UTF-8. Put it in a file, for --copy.")
    return name, value


def _read_file(path: Path) -> bytes:
    if not path.is_file() or not os.access(path, os.R_OK):
        raise BadInput(f"--copy cannot read {path} as a file. Check the path.")
    with path.open("rb") as file:
        return file.read(MAX_COPY_BYTES + 1)


def _iter_settings(path: str, data: bytes) -> Iterator[tuple[str, str]]:
    """Yield the names and values in a file of any format, and each line that looks like a key."""
    text = data.decode("utf-8-sig", errors="ignore")
    for name, value, original, _failed in parse_stream(io.StringIO(text)):
        # Outside a .env file, `name = value` is usually code, and its value no secret.
        is_setting = "env" in Path(path).name or f"{name}=" in original.string
        if name and value and (is_setting or SECRET_NAME.search(name)):
            yield name, value
    for match in _ASSIGNMENT.finditer(text):
        name, value = match["name"], match["quoted"] or match["bare"]
        if SECRET_NAME.search(name) or find_secrets(name, value):
            yield name, value
    lines = re.findall(r"(?m)^[\w+/=.-]{20,4096}(?=\r?$)", text)
    yield from (
        ("a key", line) for line in lines if not re.fullmatch(r"[A-Z_]\w*=[^=].*|[A-Z_]+=", line)
    )
