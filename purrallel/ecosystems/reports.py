"""Reading what a check reported. The files come from inside the sandbox, so none is trusted."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from purrallel.models.results.evidence import Outcome, RunnerConfig
from purrallel.support.redaction import redact
from purrallel.support.text import escape_unprintable, strip_control_sequences, truncate
from purrallel.support.units import MIB

MAX_REPORT_BYTES = 128 * MIB
_MAX_FAILURE_LINES, _MAX_FAILURE_LENGTH = 10, 900
_MAX_FULL_FAILURE_LENGTH = 6000
# A test that is reported more than once keeps whichever of its outcomes comes last here.
_PRECEDENCE = [
    Outcome.UNREPORTED,
    Outcome.PASSED,
    Outcome.SKIPPED,
    Outcome.UNLOADED,
    Outcome.FAILED,
]
_ADDRESS = re.compile(r"\b0x(?:[57][0-9a-f]{11}|c0[0-9a-f]{8})\b")


class _Event(BaseModel):
    tests: dict[str, Outcome] = {}
    skipped_by: dict[str, str] = {}
    failures: dict[str, str] = {}
    selected: bool = False
    files: list[str | None] = []
    collected: list[str | None] = []
    patterns: list[str] = []
    modules: list[str] = []
    roots: list[str | None] = []
    loaded: list[str] = []
    started: tuple[str, str] | None = None
    """The command and the working directory of a runner."""


@dataclass
class Report:
    has_runner: bool = False
    """Whether any runner started, even if it found no test."""
    is_incomplete: bool = False
    """Whether a runner stopped before it had reported all of its tests."""
    is_selection: bool = False
    """Whether any runner left out the tests that were not selected."""
    tests: dict[str, Outcome] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """For each failed test, the start of its failure message."""
    full_failures: dict[str, str] = field(default_factory=dict)
    """Like `failures`, with long lines kept whole for diagnosis."""
    skipped_by: dict[str, str] = field(default_factory=dict)
    runners: list[str] = field(default_factory=list)
    """As in `Run`."""
    not_run: list[str] = field(default_factory=list)
    """As in `Run`."""
    survey_fields: dict[str, set[str]] = field(default_factory=dict)
    secrets: Sequence[str] = field(default=(), repr=False)
    _name_counts: Counter[str] = field(default_factory=Counter)
    _variants: dict[str, dict[str, int]] = field(default_factory=dict)

    @property
    def survey(self) -> RunnerConfig:
        return RunnerConfig.model_validate(
            {name: sorted(values) for name, values in self.survey_fields.items()}
        )

    def add(self, test: str, outcome: Outcome, message: str = "") -> None:
        name = self._get_test_id(test)
        self.tests[name] = max(self.tests.get(name, outcome), outcome, key=_PRECEDENCE.index)
        if outcome in (Outcome.FAILED, Outcome.UNLOADED) and message.strip():
            # It is redacted before it is cut, so that no part of a secret is left.
            lines = redact(
                decode_output(message.encode(errors="replace")), self.secrets
            ).splitlines()
            self.full_failures.setdefault(
                name, truncate("\n".join(lines), _MAX_FULL_FAILURE_LENGTH)
            )
            excerpt = [truncate(escape_unprintable(line), 200) for line in lines if line.strip()][
                :_MAX_FAILURE_LINES
            ]
            self.failures.setdefault(name, truncate("\n".join(excerpt), _MAX_FAILURE_LENGTH))

    def add_numbered(self, test: str, outcome: Outcome, message: str = "") -> None:
        """Add a test, and number it if an earlier one has the same name."""
        self._name_counts[test] += 1
        number = self._name_counts[test]
        self.add(test if number == 1 else f"{test} #{number}", outcome, message)

    def add_to_survey(self, field_name: str, values: Iterable[str | None]) -> None:
        """Add `values` to the `Survey` field `field_name`."""
        self.survey_fields.setdefault(field_name, set()).update(
            value for value in values if value is not None
        )

    def read_events(self, directory: Path) -> None:
        """Read the lines of JSON that the hooks in each ecosystem's `inside/` write."""
        runner_files = list_report_files(directory, "*.jsonl")
        self.has_runner |= bool(runner_files)
        # Any program may write a `*.loaded` file, so it does not show that a runner started.
        for stream in read_reports([*runner_files, *list_report_files(directory, "*.loaded")]):
            for line in stream.splitlines():
                event = _Event.model_validate_json(line)
                for test, outcome in event.tests.items():
                    self.add(test, outcome, event.failures.get(test, ""))
                if event.started:
                    self._add_runner(*event.started)
                self.is_selection |= event.selected
                self.skipped_by |= {
                    self._get_test_id(t): file for t, file in event.skipped_by.items()
                }
                for part in RunnerConfig.model_fields:
                    self.add_to_survey(part, getattr(event, part))

    def _add_runner(self, command: str, directory: str) -> None:
        command, directory = (
            truncate(escape_unprintable(redact(text, self.secrets)), 150)
            for text in (command, directory)
        )
        self.runners.append(f"`{command}` in {directory}" if directory else f"`{command}`")

    def _get_test_id(self, test: str) -> str:
        """Return the id of `test`. Names that differ only in control sequences are numbered."""
        name = strip_control_sequences(test.replace("\r", r"\r"))
        variants = self._variants.setdefault(name, {})
        if (number := variants.setdefault(test, len(variants) + 1)) > 1:
            name = f"{name} #{number}"
        return _ADDRESS.sub("0x…", escape_unprintable(redact(name, self.secrets)))


def list_report_files(directory: Path, glob: str) -> list[Path]:
    """List the regular files in `directory` that match `glob`, oldest first. Skip symlinks and
    FIFOs."""
    files = (Path(entry) for entry in os.scandir(directory) if entry.is_file(follow_symlinks=False))
    return sorted((path for path in files if path.match(glob)), key=lambda p: p.stat().st_mtime_ns)


def read_reports(files: list[Path]) -> list[bytes]:
    if sum(path.stat().st_size for path in files) > MAX_REPORT_BYTES:
        raise ValueError("the report is too large")
    return [path.read_bytes() for path in files]


def decode_output(output: bytes | bytearray) -> str:
    """Decode a program's output, and take out its colours."""
    return strip_control_sequences(output.decode(errors="replace"))
