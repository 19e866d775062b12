"""What is put into a check's sandbox so that its runners report, with the command unchanged."""

import os
import shutil
from collections.abc import Iterable, Mapping, Set
from pathlib import Path

from purrallel.ecosystems.files import Files, encode_text
from purrallel.ecosystems.recipe import Recipe
from purrallel.ecosystems.reports import MAX_REPORT_BYTES
from purrallel.ecosystems.selection import Selection
from purrallel.models.goals.resolved_spec import ValidationConfig

HOOKS, REPORTS = Path("/purrallel/hooks"), Path("/purrallel/reports")
"""Where the sandbox sees the directories `hooks` and `reports`."""
THRESHOLDS = "coverage thresholds"
"""A pseudo-linter name, so that a run can skip coverage thresholds too."""


class ReportHooks:
    def __init__(
        self,
        spec: ValidationConfig,
        recipe: Recipe,
        commit: Files,
        tree: Path,
        directory: Path,
        shell: Mapping[str, str],
        selection: Selection | None = None,
    ) -> None:
        """`commit` is checked out in `tree`, `directory` is scratch space, and `shell` has the
        default variables."""
        self.terms, self.recipe, self.tree, self._shell = spec, recipe, tree, shell
        self.commit = commit
        self.hooks, self.reports = directory / "hooks", directory / "reports"
        self.variables = {"PURRALLEL_REPORTS": str(REPORTS), "PURRALLEL_CHECKOUT": spec.checkout}
        self.output = bytearray()
        (self.hooks / "bin").mkdir(parents=True)
        self.reports.mkdir()
        self.selection = selection
        (self.hooks / "selection.json").write_text(selection.to_json() if selection else "null")

    def install(self, file: Path, target_name: str | None = None) -> Path:
        """Copy a file among the hooks, and return its path in the sandbox."""
        name = target_name or file.name
        (self.hooks / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(file, self.hooks / name)
        return HOOKS / name

    def write_lines(self, name: str, lines: Iterable[str]) -> None:
        """Put a list among the hooks, for a shim to read."""
        (self.hooks / name).write_bytes(encode_text("".join(f"{line}\n" for line in sorted(lines))))

    def prepend(self, variable: str, value: str, separator: str) -> None:
        """Add to a variable. Where a check sets it too, a shim's `restore` adds the value again."""
        prefix = self.variables.get(f"PURRALLEL_{variable}", "")
        if value not in prefix:
            prefix = self.variables[f"PURRALLEL_{variable}"] = separator.join(
                filter(None, [prefix, value])
            )
            inherited = self._shell.get(variable)
            self.variables[variable] = f"{prefix}{separator}{inherited}" if inherited else prefix

    def install_shim(self, program: str, script: str = "") -> None:
        """Run a shell script before a program on `PATH`. It can use what `shim.sh` defines."""
        prelude = Path(__file__).with_name("shim.sh").read_text()
        (shim := self.hooks / "bin" / program).write_text(f'{prelude}{script}\nexec "$real" "$@"\n')
        shim.chmod(0o755)
        self.variables["PATH"] = f"{HOOKS}/bin{os.pathsep}{self._shell.get('PATH', os.defpath)}"

    def skip_linters(self, linters: Set[str]) -> None:
        """Make these programs succeed at once. A threshold is also not meant for a few tests."""
        if self.selection or THRESHOLDS in linters:
            self.variables["PURRALLEL_NO_THRESHOLDS"] = "1"
        programs = sorted(linters - {THRESHOLDS})
        self.variables["PURRALLEL_SKIPPED"] = " ".join(programs)
        for program in programs:
            self.install_shim(program)

    def append_output(self, chunk: bytes) -> None:
        if len(self.output) <= MAX_REPORT_BYTES:
            self.output += chunk
