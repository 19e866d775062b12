"""Goal files, and `purrallel.toml`, read the same however an editor saved them."""

import re
import unicodedata
from collections.abc import Container
from pathlib import Path
from typing import Any

from purrallel.models.errors import BadInput
from purrallel.models.goals.spec import TESTS_FIRST, CheckSpec, GoalSpec
from purrallel.support.nesting import LimitExceededError, load_toml
from purrallel.support.text import Notify, ignore_notice, to_one_line
from purrallel.support.units import MIB, format_size

DEFAULTS_FILE = "purrallel.toml"
_ONLY_IN_GOALS = {"objective", "repo", "base", "subscription", "hidden_checks", "hidden_files"}
_ONLY_IN_GOALS |= {"tasks", "investigation", "message", "is_question", "bring", "schedule"}

_MAX_VALUE_COUNT = 50_000
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252"


def read_goal(path: Path | str, *, notify: Notify = ignore_notice) -> GoalSpec:
    """Read a goal file. A relative `repo` in it is relative to the file's directory."""
    path = Path(path)
    fields = read_fields(path, notify)
    spec = GoalSpec.parse(fields, lambda key: f"{path}: {key}" if key else str(path))
    if "repo" in fields:
        spec = spec.model_copy(update={"repo": path.parent / spec.repo.expanduser()})
    goal_directory = path.absolute().parent  # Where a hidden file is, unless the repository has it.
    hidden = (
        name if (spec.repo / name).exists() else str(goal_directory / Path(name).expanduser())
        for name in spec.hidden_files
    )
    return spec.model_copy(update={"hidden_files": tuple(hidden)}) if spec.hidden_files else spec


def find_defaults_file(directory: str, files: Container[str]) -> str | None:
    """Return which of a commit's `files` is the `purrallel.toml` for `directory`."""
    paths = (str(parent / DEFAULTS_FILE) for parent in Path(directory, DEFAULTS_FILE).parents)
    return next((path for path in paths if path in files), None)


def with_defaults[S: CheckSpec](spec: S, defaults: bytes, notify: Notify) -> S:
    """Fill what `spec` leaves out from the contents of a `purrallel.toml`."""
    fields = _parse_fields(_normalize_text(defaults, DEFAULTS_FILE, notify), DEFAULTS_FILE)
    if misplaced := sorted(fields.keys() & _ONLY_IN_GOALS):
        raise BadInput(f"{DEFAULTS_FILE} cannot set {misplaced[0]}. Move it to a goal file.")

    filled = GoalSpec.parse(fields | {"objective": "-"}, lambda key: f"{DEFAULTS_FILE}: {key}")
    given = _get_overrides(spec) if isinstance(spec, GoalSpec) else _get_set_fields(spec)
    given |= {"env": filled.env + spec.env, "copies": filled.copies + spec.copies}
    given["caps"] = filled.caps.model_copy(update=spec.caps.model_dump(exclude_unset=True))
    known = {k: v for k, v in _get_set_fields(filled).items() if k in type(spec).model_fields}
    return spec.model_copy(update=known | given)


def _get_set_fields(spec: CheckSpec) -> dict[str, Any]:
    return {name: getattr(spec, name) for name in spec.model_fields_set}


def _get_overrides(spec: GoalSpec) -> dict[str, Any]:
    """Return the fields that `spec` sets, and the fields that are alternatives to those."""
    given = _get_set_fields(spec)
    if spec.agents or spec.agent_cmds:
        given |= {"agents": spec.agents, "agent_cmds": spec.agent_cmds}
    if spec.review or spec.review_cmd:
        given |= {"review": spec.review, "review_cmd": spec.review_cmd}
    if spec.tester or spec.tester_cmd:
        given |= {"tester": spec.tester, "tester_cmd": spec.tester_cmd}
    if spec.tasks or spec.chief or given.get("tests_first") is False:  # No tester by default.
        given |= {key: getattr(spec, key) for key in TESTS_FIRST}
    if spec.merge or spec.pr:
        given |= {"merge": spec.merge, "pr": spec.pr}
    return given


def read_fields(path: Path, notify: Notify) -> dict[str, Any]:
    return _parse_fields(read_text(path, notify), str(path))


def read_text(path: Path, notify: Notify = ignore_notice) -> str:
    """Read a text file of up to 1 MiB, in whichever encoding an editor saved it."""
    try:
        with path.open("rb") as file:
            return _normalize_text(file.read(MIB + 1), str(path), notify)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _normalize_text(data: bytes, name: str, notify: Notify) -> str:
    if len(data) > MIB:
        raise BadInput(f"{name} is over the limit of {format_size(MIB)}. Shorten it.")
    return re.sub(r"\r\n?", "\n", decode_text(data, name, notify)).lstrip("\ufeff").rstrip("\x1a")


def _parse_fields(text: str, name: str) -> dict[str, Any]:
    try:
        fields = load_toml(text, _MAX_VALUE_COUNT)
    except LimitExceededError as error:
        raise BadInput(f"{name} {error}. Simplify it.") from None
    except ValueError as error:
        raise BadInput(
            f"{name} is not valid TOML: {error}.{_format_toml_hint(text, error)}"
        ) from None

    if isinstance(objective := fields.get("objective"), str):
        fields["objective"] = unicodedata.normalize("NFC", objective)
    return fields


def decode_text(data: bytes, name: str, notify: Notify) -> str:
    if data.isascii() and b"\0" not in data:  # UTF-16 has NULs.
        return data.decode()
    import chardet  # Imported here, since it is slow and few files need it.

    data_only = data.rstrip(b"\x1a")  # DOS ends a file with Ctrl-Z.
    detected = chardet.detect(data_only, include_encodings=_ENCODINGS.split(), max_bytes=MIB)
    try:
        text = data.decode(detected["encoding"] or "utf-8")
    except UnicodeDecodeError:
        raise BadInput(f"{name} cannot be read as text. Save the file as UTF-8.") from None
    if detected["encoding"] == "Windows-1252" and not text.isascii():
        # No Western word has four accented letters in a row: such text would be garbled.
        if re.search(r"[^\0-~]{4}", text):
            raise BadInput(f"{name} is not UTF-8 or Windows-1252. Save the file as UTF-8.")
        line = to_one_line(next(row for row in text.split("\n") if not row.isascii()), 80)
        notify(f"{name} is not UTF-8, so it was read as Windows-1252. Check this line: {line}")
    return text


def _format_toml_hint(text: str, error: Exception) -> str:
    match = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(match[1]) - 1] if match else text.rstrip().rpartition("\n")[2]
    if re.search(r"[=\[,]\s*[\u2018\u2019\u201c\u201d]|[\u201c\u201d]", line):
        fix = 'Replace its curly quotes with straight ones (").'
    elif re.search("[\u00a0\u200b\u3000]", line):
        fix = "Replace its non-breaking or invisible spaces with plain ones."
    elif "\\" in line:
        fix = "Put text with backslashes in 'single quotes'."
    else:
        fix = 'Write each setting once, as: key = "value"'
    return f"\n  {to_one_line(line, 100)}\n{fix}"
