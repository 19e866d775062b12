"""Files in which tools' settings sit beside other things. Only those settings are protected."""

import json
import re
from collections.abc import Collection
from fnmatch import fnmatchcase

import tomlkit

from purrallel.ecosystems.check_rules import MixedFile
from purrallel.ecosystems.files import Document
from purrallel.ecosystems.registry import load_check_rules
from purrallel.support.nesting import load_toml


def get_mixed_file(name: str) -> MixedFile:
    return next(
        rules.mixed_files[name] for rules in load_check_rules() if name in rules.mixed_files
    )


def restore_settings(name: str, base: bytes, candidate: bytes, sections: Collection[str]) -> bytes:
    """Return the candidate's file with the base's `sections`; unchanged, if those are the same."""
    kind = get_mixed_file(name)
    try:
        old, new = base.decode("utf-8-sig"), candidate.decode("utf-8-sig")
        if kind.restore_keys:
            protected = kind.restore_keys(old, new, sections)
        elif name.endswith(".toml"):
            keys = [[*kind.table, *section.split("/")] for section in sections]
            document = _restore_tables(load_toml(old), load_toml(new), keys)
            protected = None if document is None else tomlkit.dumps(document)
        elif name.endswith(".json"):
            keys = [[*kind.table, *section.split("/", 1)] for section in sections]
            document = _restore_tables(json.loads(old or "{}"), json.loads(new or "{}"), keys)
            protected = None if document is None else json.dumps(document, indent=2) + "\n"
        else:
            protected = _restore_ini(old, new, sections)
    except ValueError, TypeError, AttributeError, RecursionError:
        return base  # A file that cannot be parsed may change any setting.
    return candidate if protected is None else protected.encode()


def _restore_tables(base: Document, candidate: Document, keys: list[list[str]]) -> Document | None:
    """Restore the base's values at `keys`: paths through the tables that may end in a glob."""
    changed = False
    for *key_path, glob in keys:
        protected, edited = (
            _select_entries(document, key_path, glob) for document in (base, candidate)
        )
        if protected != edited:
            changed, table = True, candidate
            for step in key_path:
                table = table.setdefault(step, {})
            for name in edited:
                del table[name]
            table.update(protected)
    return candidate if changed else None


def _select_entries(table: Document, key_path: list[str], glob: str) -> Document:
    for step in key_path:
        table = table.get(step, {})
    return {name: value for name, value in table.items() if fnmatchcase(name, glob)}


def _restore_ini(base: str, candidate: str, sections: Collection[str]) -> str | None:
    # `[tool:pytest]`, `[coverage:run]`, `[mypy-pkg.*]`; and `[DEFAULT]`, which feeds them all.
    names = "|".join(map(re.escape, [*sections, "DEFAULT"]))
    opens = re.compile(rf"\s*\[(tool:)?({names})[\]:.-]")

    def split(text: str) -> tuple[list[str], list[str]]:
        rest: list[str] = []
        part: list[str] = []
        inside = False
        for line in text.splitlines():
            # Parsers disagree on what a header is, so an ambiguous line stays protected.
            inside = bool(
                opens.match(line) or (inside and not re.fullmatch(r"\[[^]#;]+\]\s*", line))
            )
            if line.strip():
                (part if inside else rest).append(line)
        return rest, part

    (_, protected), (rest, edited) = split(base), split(candidate)
    return None if protected == edited else "\n".join([*rest, *protected, ""])
