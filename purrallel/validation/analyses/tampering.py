"""Static detection of test tampering that no run can reveal: source that refers to its tests, and
comments that suppress a linter. Both need review."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.language import Indicator
from purrallel.ecosystems.registry import detect_language, list_languages

_COMMENT = re.compile(r"(?m)^\s*(#(?![\[!])|//|\*|>>>).*")
_PROSE = (".md", ".rst", ".txt")


def find_tampering(
    base: Files, regression_files: Files, failed: Iterable[str], is_test: Callable[[str], bool]
) -> dict[str, str]:
    """Return each source file that newly refers to its tests, and how. `regression_files` is the
    candidate with the base's tests, and `failed` are the tests that failed on the base."""
    patterns = [
        (sign, e.indicators[sign])
        for sign in Indicator
        for e in list_languages()
        if sign in e.indicators
    ]
    names = {test.partition("[")[0].rpartition("::")[2] for test in failed if "::" in test}
    names = {name for name in names if re.fullmatch(r"(?i)test\w{2,}", name)}

    def list_signs(files: Files, path: str) -> list[str]:
        text = _COMMENT.sub("", files.text(path))
        matches = [str(sign) for sign, pattern in patterns if re.search(pattern, text, re.X | re.M)]
        for quoted in re.findall(r"""['"`](?:\.\.?/)*([\w./-]{4,200})['"`]""", text):
            if quoted in names or (quoted in base.entries and is_test(quoted)):
                matches.append(f"names {quoted}")
        return matches

    findings = {}
    for path, entry in regression_files.entries.items():
        if entry != base.entries.get(path) and is_source(path):
            before = list_signs(base, path)
            if new := [sign for sign in list_signs(regression_files, path) if sign not in before]:
                findings[path] = new[0]
    return findings


def is_source(path: str) -> bool:
    tooling = (glob for language in list_languages() for glob in language.tooling)
    is_other = path.startswith(("doc/", "docs/")) or any(map(PurePosixPath(path).match, tooling))
    return detect_language(path) is not None and not is_other


def find_new_suppressions(base: Files, candidate: Files) -> list[str]:
    """Return the files that have a suppression which the base lacks. Moving one adds none."""
    pattern = re.compile(
        "(?ix)" + "|".join(e.suppressions for e in list_languages() if e.suppressions)
    )
    paths = sorted(base.entries.keys() | candidate.entries.keys())
    changed = [path for path in paths if base.entries.get(path) != candidate.entries.get(path)]
    old, new = (
        {p: Counter(pattern.findall(files.text(p))) for p in changed if not p.endswith(_PROSE)}
        for files in (base, candidate)
    )
    added = sum(new.values(), Counter[str]()) - sum(old.values(), Counter[str]())
    return [path for path, counts in new.items() if added & (counts - old[path])]
