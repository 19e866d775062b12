"""The files that a check protects: tests, their data, and whatever configures or could shadow its
runner. The regression run has the base's version of each.

Protecting too much costs little: if the candidate passes either way, it is still validated.
"""

import os
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from purrallel.ecosystems.files import Files, encode_text
from purrallel.ecosystems.language import Language
from purrallel.ecosystems.layout import Layout
from purrallel.ecosystems.loaded_files import LoadedFiles
from purrallel.ecosystems.recipe import Recipe
from purrallel.ecosystems.registry import detect_language, list_toolchains, load_check_rules
from purrallel.ecosystems.syntax import Source
from purrallel.ecosystems.tools import Call
from purrallel.git.git import TreeEntry
from purrallel.models.goals.resolved_spec import ValidationConfig
from purrallel.models.results.evidence import CheckBaseline
from purrallel.sandbox.workspace.repository import Repository
from purrallel.validation.analyses.mixed_files import get_mixed_file, restore_settings


@dataclass
class Edits:
    """The candidate's edits of protected files, or of the protected parts of files."""

    undone: dict[str, TreeEntry | None] = field(default_factory=dict)
    """The entries to replace or remove in the candidate, to build the regression run's tree."""
    on_base: dict[str, TreeEntry | None] = field(default_factory=dict)
    """What to put into the base, to run the candidate's tests on the base's source."""
    fully_protected: dict[str, int] = field(default_factory=dict)
    """For each file whose tests cannot be told from its source, the line of its syntax error."""


class Protection:
    def __init__(
        self,
        baseline: CheckBaseline,
        recipe: Recipe,
        spec: ValidationConfig,
        repository: Repository,
        tests: bool = True,
    ) -> None:
        """With `tests` false, only what the check's linters depend on is protected."""
        self._repository, self._spec, self._recipe = repository, spec, recipe
        base, survey, self._rules = recipe.base, baseline.survey, load_check_rules()
        runs_tests = tests and (baseline.per_test or not recipe.only_lints)
        tools, any_linter = recipe.tools, recipe.may_run_any_linter

        self._files = {path for call in recipe.steps for path in self._list_script_paths(call)}
        self._globs: list[str] = []
        self._keys: dict[str, set[str]] = {}
        for rules in self._rules:
            settings = [e for name, e in rules.linters.items() if any_linter or name in tools]
            settings += [driver for name, driver in rules.drivers.items() if name in tools]
            if runs_tests:
                started = (e for e in rules.runners if not e.tools or recipe.may_start(e.tools))
                settings += [runner.settings for runner in started]
            keys = {key for config in settings for key in config.keys}
            keys |= {key for call in recipe.calls for key in rules.script_keys(call)}
            self._globs += [glob for config in settings for glob in config.files]
            for name in rules.mixed_files:
                self._keys.setdefault(name, set()).update(keys)
        self._shadows = [rules.build_shadow_check(recipe, survey) for rules in self._rules]

        outputs = (
            directory
            for toolchain in list_toolchains()
            for directory in toolchain.outputs(base.tree)
        )
        self._outputs = tuple(f"{e}/" for e in outputs if e and not base.tree.get_subtree(e).paths)

        empty_blob = repository.write(b"")
        empty = {path for path, entry in base.entries.items() if entry.object == empty_blob}
        self._layout = Layout(base.entries, empty, survey) if runs_tests else None
        self._with_tests = {test.partition("::")[0] for test in baseline.run.tests or ()}
        self._with_tests |= set(survey.collected)
        # In `python bills.py`, a script that runs its own tests is source too.
        self._tested_scripts = {path for path in self._with_tests if not self.is_test(path)}
        self._loaded_files = LoadedFiles(
            recipe, spec.checkout, survey if runs_tests else None, self._globs, self.is_test
        )

    def find_edits(self, candidate: Files) -> Edits:
        edits, base = Edits(), self._recipe.base
        for path in sorted(base.entries.keys() | candidate.entries.keys()):
            old, new = base.entries.get(path), candidate.entries.get(path)
            if old == new:
                continue
            if (restored := self._get_protected_entry(path, old, new)) != new:
                edits.undone[path], edits.on_base[path] = restored, new
            elif old and (language := self._get_inline_test_language(path)):
                self._add_inline_test_edits(edits, path, language, candidate)
        return edits

    def is_test(self, path: str) -> bool:
        return self._layout is not None and self._layout.covers(path)

    def is_test_manifest(self, path: str) -> bool:
        name = PurePosixPath(path).name
        return bool(self._keys.get(name)) and get_mixed_file(name).lists_tests

    def has_inline_tests(self, path: str) -> bool:
        return self._get_inline_test_language(path) is not None

    def _add_inline_test_edits(
        self, edits: Edits, path: str, language: Language, candidate: Files
    ) -> None:
        """Protect the tests inside a source file, or the whole file if it cannot be parsed."""
        if (grammar := language.grammar) is None:
            return
        base = self._recipe.base
        old, new = base.entries[path], candidate.entries.get(path)
        before, after = (Source(path, files.text(path), grammar) for files in (base, candidate))
        if not any(re.search(grammar.inline_tests, source.text) for source in (before, after)):
            return
        if line := after.find_syntax_error() or before.find_syntax_error():
            edits.undone[path], edits.on_base[path] = old, new
            edits.fully_protected[path] = line
        elif (text := language.restore_inline_tests(before, after)) is not None:
            edits.undone[path] = new and self._write_entry(new, text)
            on_base = language.restore_inline_tests(after, before) or before.text
            edits.on_base[path] = self._write_entry(old, on_base)

    def _get_protected_entry(
        self, path: str, old: TreeEntry | None, new: TreeEntry | None
    ) -> TreeEntry | None:
        name = PurePosixPath(path).name
        if any(
            fnmatchcase(path, glob) or path.startswith(glob.rstrip("/") + "/")
            for glob in self._spec.protected
        ):
            return old
        if any(map(PurePosixPath(path).match, self._globs)):
            return old
        if name in self._keys and not self.is_test(str(PurePosixPath(path).parent)):
            return self._restore_settings(name, old, new) if self._keys[name] else new
        ambient = [glob for rules in self._rules for glob in rules.always_protected]
        protected = (
            self.is_test(path)
            or any(fnmatchcase(part, glob) for part in path.split("/") for glob in ambient)
            or (old is None and path.startswith(self._outputs))
            or any(shadows(path) for shadows in self._shadows)
            or self._is_loaded(path)
        )
        return old if protected else new

    def _is_loaded(self, path: str) -> bool:
        is_named = path in self._files or path in self._loaded_files
        return is_named and path not in self._tested_scripts

    def _get_inline_test_language(self, path: str) -> Language | None:
        if self._layout is None or (language := detect_language(path)) is None:
            return None
        may_hold_tests = path in self._with_tests or language.has_inline_tests(self._recipe)
        return language if may_hold_tests else None

    def _write_entry(self, like: TreeEntry, text: str) -> TreeEntry:
        mode = like.mode if like.mode.startswith("100") else "100644"
        return TreeEntry(mode, self._repository.write(encode_text(text)))

    def _restore_settings(
        self, name: str, old: TreeEntry | None, new: TreeEntry | None
    ) -> TreeEntry | None:
        if any(entry and not entry.mode.startswith("100") for entry in (old, new)):
            return old
        if get_mixed_file(name).is_optional and not (old and new):
            return new  # A whole package comes or goes, and the tests will tell if it mattered.
        git = self._repository.git
        base, candidate = (git.read_blob(entry.object) if entry else b"" for entry in (old, new))
        restored = restore_settings(name, base, candidate, self._keys[name])
        return (
            new if restored == candidate else TreeEntry("100644", self._repository.write(restored))
        )

    def _list_script_paths(self, call: Call) -> list[str]:
        """Return the script that a call runs, and where PATH could find it."""
        spec = self._spec
        words = [call.script, call.program]
        if "/" not in call.program:
            words += [f"{directory}/{call.program}" for directory in spec.shell.path]
        paths = (PurePosixPath(spec.checkout, call.directory, word) for word in words if word)
        return [os.path.relpath(path, spec.checkout) for path in paths]
