"""The check rules for Rust. Stable Rust has no report but its output, which `shim.sh` keeps."""

import posixpath
import re
from pathlib import Path

from purrallel.ecosystems.check_rules import CheckRules, MixedFile, Runner
from purrallel.ecosystems.report_hooks import ReportHooks
from purrallel.ecosystems.reports import Report, decode_output, list_report_files, read_reports
from purrallel.ecosystems.rust.source import RUST
from purrallel.ecosystems.selection import MAX_FILTER_LENGTH, Selection
from purrallel.ecosystems.tools import Settings
from purrallel.models.results.evidence import Outcome

_FILES = (".cargo/config*", "rust-toolchain*", "nextest.toml")
_SWITCHES = ("lib/test", "lib/doctest", "lib/harness", "package/autotests")
_KEYS = ("test", "profile", "workspace/default-members", *_SWITCHES)
_TARGET = re.compile(
    r"(?m)^ +(?:Running (?:unittests )?(\S+) \(.*?([^/\n]+)-[0-9a-f]{16}\)|Doc-tests \S+)$"
)
_TEST = re.compile(r"test ([\w:#]+|\S+ - .*?) \.\.\. (ignored)?")
_DOCTEST = re.compile(r"(\S+) - (.*?) ?\(line (\d+)\).*")
_SUMMARY = re.compile(r"test result: \w+\. \d+ passed; (\d+) failed")
_FAILURE = re.compile(r"(?m)^---- (.+) stdout ----$")
_PROGRESS_PATTERN = rb"(?m)^test (.{1,500}?) \.\.\. \w"
_TEST_FUNCTION = re.compile(r"(?s)#\[[\w:]*test.{0,5000}?\bfn\s+(\w+)")


def _prepare(hooks: ReportHooks) -> None:
    if hooks.recipe.base.tree.match_paths("Cargo.toml"):
        hooks.install_shim("cargo", Path(__file__).with_name("shim.sh").read_text())
        filters = _build_filters(hooks.selection) if hooks.selection else None
        if filters is not None and len(" ".join(filters)) <= MAX_FILTER_LENGTH:
            hooks.write_lines("cargo-filters", filters)


def _build_filters(selection: Selection) -> set[str] | None:
    """Return a substring of each selected test's name, or None if a file's tests are unknown."""
    filters = set()
    for scope in selection.scopes - selection.files:
        file, _, rest = scope.partition("::")
        if rest.endswith("[doctest]"):
            item = rest.removesuffix("[doctest]")
            filters.add(file if item == "crate" or " " in item else item)  # rustdoc splits words.
        elif file.endswith(".rs"):
            filters.add(rest.partition("::")[2])

    for file in (path for path in selection.files if path.endswith(".rs")):
        text = selection.commit.text(file)
        names = _TEST_FUNCTION.findall(text) + ([file] if "```" in text else [])
        if not names or "macro_rules!" in text:
            return None
        filters.update(names)
    return None if "" in filters else filters


def _read(hooks: ReportHooks, report: Report) -> None:
    for log in read_reports(list_report_files(hooks.reports, "cargo.*")):
        report.has_runner = True
        parts = _TARGET.split(decode_output(log))
        for file, binary, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
            outcomes: dict[str, Outcome] = {}
            for batch in re.split(r"(?m)^running \d+ tests?$", text)[1:]:
                outcomes |= _read_batch(batch, report)
            sections = _FAILURE.split(text)
            messages = dict(zip(sections[1::2], map(_extract_panic, sections[2::2]), strict=True))
            # Doctests of one item are told apart by their order, so that lines may move.
            for name in sorted(outcomes, key=_get_doctest_line):
                if doctest := _DOCTEST.fullmatch(name):
                    path = posixpath.normpath(doctest[1])
                    test = f"{path}::{doctest[2] or 'crate'}[doctest]"
                    report.add_to_survey("files", [path] if path.endswith(".md") else [])
                else:
                    test = f"{file}::{binary}::{name}"
                message = messages.get(name) or messages.get(name.rpartition(" - ")[0], "")
                report.add_numbered(test, outcomes[name], message)


def _extract_panic(output: str) -> str:
    """Return what a failed test printed, from its panic on."""
    output = output.partition("\nfailures:\n")[0].partition("\nnote: run with `RUST_BACK")[0]
    return output[output.find("\nthread '") + 1 :]


def _read_batch(text: str, report: Report) -> dict[str, Outcome]:
    """A child process may print into the middle of a test's line, so failures are taken from the
    list at the end, and their number is checked against the summary."""
    running, _, after = text.partition("\nfailures:\n")
    running = running.partition("\nsuccesses:\n")[0]
    failure_list = after.rpartition("\nfailures:\n")[2].partition("\ntest result:")[0]
    failed = set(re.findall(r"(?m)^    (\S.*)", failure_list))
    summary = _SUMMARY.findall(text)

    outcomes = {}
    for name, ignored in _TEST.findall(running):
        if name in failed or name.rpartition(" - ")[0] in failed:
            outcomes[name] = Outcome.FAILED
        elif summary:
            outcomes[name] = Outcome.SKIPPED if ignored else Outcome.PASSED
    report.is_incomplete |= summary[-1:] != [str(list(outcomes.values()).count(Outcome.FAILED))]
    return outcomes


def _get_doctest_line(name: str) -> int:
    doctest = _DOCTEST.fullmatch(name)
    return int(doctest[3]) if doctest else 0


RULES = CheckRules(
    runners=(
        Runner(
            Settings(_FILES, _KEYS),
            _prepare,
            _read,
            progress_pattern=("cargo.*", _PROGRESS_PATTERN),
        ),
    ),
    language=RUST,
    test_files=("tests.rs", "*_test.rs", "*_tests.rs"),
    linters={
        "cargo clippy": Settings(("*clippy.toml", ".cargo/config*"), ("lints", "workspace/lints")),
        "cargo fmt": Settings(("*rustfmt.toml",)),
    },
    transparent={"cargo"},
    test_runners={"cargo test"},
    mixed_files={"Cargo.toml": MixedFile(is_optional=True)},
)
