"""What a failed test could not find or reach, as its runner reported it."""

from enum import StrEnum, auto

from purrallel.support.model import DisplayText, Model


class SymptomKind(StrEnum):
    MODULE = auto()
    NETWORK = auto()
    PROGRAM = auto()
    VARIABLE = auto()
    FILE = auto()
    UNRECOGNIZED = auto()  # An error that is none of those, and no usual defect of code either.


class Symptom(Model):
    kind: SymptomKind
    subject: DisplayText
    """The module, program, service, variable or file, or else the unrecognized error."""
    message: DisplayText
    tests: tuple[str, ...]
    is_shared: bool
    """Whether it is from the run's output, so that it may concern only some of `tests`."""
