"""Choosing among the guesses at a check, by trying them in the sandbox until one runs tests."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from purrallel.client.submission.detection.check_guesses import guess_checks
from purrallel.client.submission.detection.package_finder import PackageFinder
from purrallel.ecosystems.detected_checks import DetectedCheck
from purrallel.models.errors import BadInput, Unavailable
from purrallel.models.goals.spec import CheckSpec
from purrallel.support.text import Notify, format_list, to_one_line


def with_detected_checks[S: CheckSpec](finder: PackageFinder, spec: S, notify: Notify) -> S:
    """Return `spec`, with the detected checks if it has none."""
    if spec.checks:
        return spec
    if not (checks := choose_checks(finder, spec, notify)):
        raise BadInput('No check was given, and none was detected. Add one: --check "COMMAND"')
    which = "those" if checks[1:] else "the one"
    notify(f"No check was given, so using {which} detected: {'; '.join(checks)}")
    return spec.model_copy(update={"checks": tuple(checks)})


def choose_checks(
    finder: PackageFinder,
    spec: CheckSpec,
    notify: Notify,
    should_try: bool = True,
    in_full: bool = False,
) -> list[str]:
    """Return the detected checks, and `notify` of the other guesses' sources, or with `in_full` of
    their commands. With `should_try`, alternatives are tried on the base of `spec`."""
    chooser = _CheckSelector(spec, notify, should_try)
    groups = guess_checks(finder)
    checks = list(dict.fromkeys(chooser.choose(group).command for group in groups))

    unused = {
        guess.command: guess for group in groups for guess in group if guess.command not in checks
    }
    if untried := [guess for guess in unused.values() if guess.command not in chooser.rejected]:
        sources = format_list(list(dict.fromkeys(guess.source for guess in untried)))
        listed = "; ".join(map(_format_guess, untried)) if in_full else f"see {sources}"
        notify(f"Other test commands, for --check: {listed}")
    return checks


def _format_guess(guess: DetectedCheck) -> str:
    lacks = f", but {guess.missing_dependency} is missing" if guess.missing_dependency else ""
    return f"`{guess.command}` (from {guess.source}{lacks})"


@dataclass
class _CheckSelector:
    spec: CheckSpec
    notify: Notify
    should_try: bool
    rejected: set[str] = field(default_factory=set)

    def choose(self, guesses: Sequence[DetectedCheck]) -> DetectedCheck:
        """If no guess runs a test that passes, take the first that starts; or else the first, so
        that its baseline says in full why it cannot."""
        if self.spec.is_self_contained:
            return guesses[0]
        possible = [option for option in guesses if not option.missing_dependency] or guesses[:1]
        if not (self.should_try and possible[1:]):
            return possible[0]

        # Imported here: it loads the sandbox and validation, which most goals do not need.
        from purrallel.client.submission.detection.trial import try_to_start

        started = []
        for guess in possible:
            try:
                result = try_to_start(self.spec, guess.command, self.notify)
            except Unavailable:  # This machine has no sandbox, but the workers' may have.
                return possible[0]
            if not (reason := result.error or result.warning):
                return guess
            self.notify(
                f"Tried `{guess.command}` (from {guess.source}): {to_one_line(reason, 240)}"
            )
            self.rejected.add(guess.command)
            started += [] if result.error else [guess]
        return [*started, *possible][0]
