"""The tests that one run of a check is limited to. Each runner's hooks apply the limit."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from purrallel.ecosystems.files import Files
from purrallel.models.results.evidence import Outcome
from purrallel.support.redaction import REDACTED

MAX_FILTER_LENGTH = 60_000
"""The most characters for a runner's own filter. Linux allows one argument 128 KiB."""

NO_TESTS = ("::no test",)
"""The names of a selection that matches no test, and for which the whole check never runs."""

_BOUNDARY = re.compile(r"::|\[|/| #|\Z")
# What `Report` puts into an id, in place of what the runner itself calls the test.
_REWRITTEN = re.compile(rf"0x…|{re.escape(REDACTED)}|\\[xur]|\n")


@dataclass(frozen=True)
class Selection:
    names: Collection[str]
    """Tests' ids, and the paths of test files."""
    commit: Files

    @cached_property
    def files(self) -> set[str]:
        return {name for name in self.names if name in self.commit.entries}

    @cached_property
    def ids(self) -> set[str]:
        return set(self.names) - self.files

    @cached_property
    def scopes(self) -> set[str]:
        """For each name, the narrowest file, suite or test that its runner can recognise."""
        return self.files | set(map(_to_runner_scope, self.ids))

    def to_json(self) -> str:
        """For the hooks. `parents` are the files, suites and tests that hold a scope."""
        parents = {e[: match.start()] for e in self.scopes for match in re.finditer("(?=::)", e)}
        return json.dumps({"scopes": sorted(self.scopes), "parents": sorted(parents)})

    def contains_test(self, test: str) -> bool:
        return not self.scopes.isdisjoint(_iter_scopes(test))

    def is_covered_by(self, tests: Mapping[str, Outcome]) -> bool:
        """Whether any test ran, and each id has an outcome or is in a scope that could not run."""
        reported = {scope for test in tests for scope in _iter_scopes(test)}
        blocked = {test for test, outcome in tests.items() if outcome is not Outcome.PASSED}
        missing = self.ids - reported
        return bool(tests) and not any(
            blocked.isdisjoint(_iter_scopes(test_id)) for test_id in missing
        )


def _iter_scopes(test: str) -> Iterator[str]:
    """Yield the directories, file, suites and function that contain `test`, and then `test`."""
    return (test[: match.start()] for match in _BOUNDARY.finditer(test))


def _to_runner_scope(test: str) -> str:
    """Tests that share a name all run, so that each keeps its number."""
    if rewritten := _REWRITTEN.search(test):
        return re.sub(r"(?s)(.*)(::|\[).*", r"\1", test[: rewritten.start()])
    return re.sub(r" #\d+\Z", "", test)
