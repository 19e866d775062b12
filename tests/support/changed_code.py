"""A change to source files that are held in memory, with no repository."""

from dataclasses import dataclass

from purrallel.validation.analyses.changed_code import ChangedCode


@dataclass
class MemoryFiles:
    entries: dict

    def text(self, path):
        return self.entries.get(path, "")


def build_change(base, changed):
    return ChangedCode(MemoryFiles(base), MemoryFiles(base | changed), lambda path: "test" in path)
