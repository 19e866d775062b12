"""The report on a goal: what changed, what was proved, and what to type next."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from difflib import unified_diff
from pathlib import Path

from rich.text import Text

from purrallel.models.policy_decisions import DIFFERS_RULE
from purrallel.models.remotes import is_remote
from purrallel.models.results.evidence import Evidence
from purrallel.models.results.summary import (
    HEADLINES,
    UNVERIFIED_NOTE,
    format_changes,
    format_effect_state,
    format_reason,
    is_rollback,
    summarize_delivery,
)
from purrallel.models.snapshots import Snapshot
from purrallel.models.states import BlockingErrorKind, DeliveryMode, GoalState
from purrallel.models.views import GoalView
from purrallel.support.text import format_list, to_one_line
from purrallel.support.units import MIB
from purrallel.transport.cli.output.lines import (
    format_attempt,
    format_elapsed,
    format_questions,
    format_run,
    get_colour,
)
from purrallel.transport.cli.output.terminal import (
    ExitCode,
    make_text,
    notify,
    out,
    print_error,
    print_json,
    print_line,
)
from purrallel.transport.cli.session import read_artifact, with_core
from purrallel.transport.formatting.colours import strip_colours
from purrallel.transport.formatting.delivery_status import DeliveryStatus
from purrallel.transport.formatting.scope import format_cost, format_scope
from purrallel.transport.formatting.suggested_commands import iter_retry_options
from purrallel.transport.formatting.work_item import WorkItem

_MAX_DIFF_BYTES, _MARGIN = 6000, 13


def get_exit_code(goal: GoalView) -> ExitCode:
    if goal.state in (GoalState.DELIVERED, GoalState.ANSWERED):
        return ExitCode.DELIVERED
    if not goal.state.ended:
        return ExitCode.NEEDS_REVIEW
    stopped_by = {
        BlockingErrorKind.INPUT: ExitCode.BAD_INPUT,
        BlockingErrorKind.ENVIRONMENT: ExitCode.ENVIRONMENT,
    }
    return stopped_by[goal.obstacle] if goal.obstacle else ExitCode.NOT_ACHIEVED


def report_blocking_error(goal: GoalView) -> None:
    """Print an error if bad input or the environment stopped the goal."""
    if goal.obstacle and goal.reason and goal.state is not GoalState.CANCELLED:
        print_error(goal.reason)


def report_stop(goal: GoalView) -> None:
    """With JSON output, print a stopped goal's next commands to standard error."""
    report_blocking_error(goal)
    if goal.state is not GoalState.DELIVERED:
        for command, purpose in _list_next_steps(goal, _fetch_work_item(goal)):
            notify(f"{command}  # {purpose}")


def print_report(
    goal: GoalView,
    as_json: bool = False,
    *,
    in_full: bool = False,
    has_just_ended: bool = False,
) -> None:
    """Print the report, in short form if `goal` is delivered and `in_full` is False.

    With `has_just_ended`, the promoter has just observed the repository, so git is not asked.
    """
    report_blocking_error(goal)
    if as_json:
        print_json(goal)
        return

    work_item = _fetch_work_item(goal)
    if work_item.goals[1:] or not has_just_ended:
        work_item = work_item.read_repository()
    headline = (HEADLINES[goal.state], f"bold {get_colour(goal.state)}")
    if _has_status_changed(goal, work_item):
        is_unmerged = work_item.get_status(goal) is DeliveryStatus.UNMERGED
        headline = ("Unmerged" if is_unmerged else work_item.state_of(goal).capitalize(), "bold")
    print_line(
        headline, f": {goal.goal} ", (f"({format_elapsed(goal.created_at, goal.ended_at)})", "dim")
    )
    scope = format_scope(work_item.scope_of(goal)) if in_full else []
    is_brief = goal.state is GoalState.DELIVERED and not in_full
    print_sections([*_iter_sections(goal, work_item, is_brief), ("Scope", scope)])

    steps = _list_next_steps(goal, work_item, is_brief)
    width = max(len(command) for command, _ in steps)
    for index, (command, purpose) in enumerate(steps):
        label = (f"  {'' if index else 'Next':<{_MARGIN - 2}}", "bold")
        print_line(label, (f"{command:<{width}}", "cyan"), (f"  # {purpose}", "dim"))


def _fetch_work_item(goal: GoalView) -> WorkItem:
    return with_core(lambda core: WorkItem.load(goal, core.list_related_goals))


def _has_status_changed(goal: GoalView, work_item: WorkItem) -> bool:
    """Whether the delivery status of `goal` has changed since it ended."""
    as_delivered = {
        DeliveryMode.BRANCH: DeliveryStatus.UNMERGED,
        DeliveryMode.PULL_REQUEST: DeliveryStatus.PULL_REQUEST,
    }
    unchanged = (None, as_delivered.get(goal.way, DeliveryStatus.MERGED))
    has_changed = work_item.get_status(goal) not in unchanged and (
        goal.sequels or not is_rollback(goal)
    )
    return bool(has_changed) and goal.state is not GoalState.FAILED


def print_sections(sections: Iterable[tuple[str, Sequence[str | Text]]]) -> None:
    for label, lines in sections:
        for index, line in enumerate(part for entry in lines for part in _wrap_line(entry)):
            out.print(make_text((f"  {'' if index else label:<{_MARGIN - 2}}", "bold")) + line)


def _wrap_line(line: str | Text) -> Iterable[Text]:
    styled = line if isinstance(line, Text) else make_text(line)
    return styled.wrap(out, max(out.width - _MARGIN, 20)) if out.is_terminal else [styled]


def _iter_sections(
    goal: GoalView, work_item: WorkItem, is_brief: bool
) -> Iterator[tuple[str, Sequence[str | Text]]]:
    parts = summarize_delivery(goal) if is_brief else work_item.summary(goal)
    if (
        work_item.goals[1:]
        or work_item.caveats
        or _has_status_changed(goal, work_item)
        or not work_item.has_branch(goal)
    ):
        yield (
            "Now",
            [work_item.where or f"{work_item.current.goal}: {work_item.state}", *work_item.caveats],
        )
    leading = ("Verdict", "Changed", "Tests", "Evidence") if is_brief else ("Verdict", "Objective")
    yield from ((heading, parts.pop(heading, [])) for heading in leading)
    yield "Work item", list(_format_history(goal, work_item)) if work_item.goals[1:] else []
    is_merged = (
        goal.way is DeliveryMode.MERGE
        and work_item.get_status(goal) is DeliveryStatus.MERGED
        and not work_item.goals[1:]
    )
    if goal.branch and goal.commit and not (is_brief and is_merged) and work_item.has_branch(goal):
        yield "Branch", [f"{goal.branch} at {goal.commit[:7]}, on {goal.base[:7]}"]
    if is_merged:
        yield "Merged", [f"into {goal.into} as {str(goal.commit)[:7]}"]
    if goal.pull_request:
        is_its_own = not (goal.revises and goal.revises.pull)
        pushed = "Pushed to" if goal.state is GoalState.DELIVERED else "Meant for"
        yield "Opened" if is_its_own else pushed, [goal.pull_request]
    stopped = goal.state in (GoalState.CANCELLED, GoalState.BLOCKED) and not goal.obstacle
    team_failed = goal.tasks and goal.state is GoalState.FAILED and not goal.obstacle
    if (stopped or team_failed) and goal.reason:
        yield "Why", [to_one_line(goal.reason, 300)]
    yield "Tasks", parts.pop("Tasks", [])
    yield "Running", [str(item) for item in goal.progress]
    if not is_brief:
        yield "Attempts", list(_format_attempts(goal))
    elif goal.attempts[1:] and not goal.tasks:
        yield "Attempts", [format_list([f"{item.id} {item.state}" for item in goal.attempts], 5)]
    yield "Asked", [line for item in goal.attempts for line in format_questions(item)]
    yield (
        "Refused",
        list(dict.fromkeys(refusal for item in goal.attempts for refusal in item.refused)),
    )
    if goal.scope.resources.providers:
        yield "Cost", [format_cost(goal.cost)]
    if not (goal.expired_at or is_brief):
        yield "Hidden", list(_format_hidden_checks(goal))

    yield from parts.items()
    if is_brief and goal.agent_summary:
        summary = to_one_line(strip_colours(goal.agent_summary), 160)
        yield "Agent says", [make_text(("(unverified) ", "dim"), summary)]
    elif agent_text := goal.agent_summary or goal.answer:
        quoted = (f"> {line}" for line in strip_colours(agent_text).split("\n"))
        yield "Agent says", [make_text((f"({UNVERIFIED_NOTE})", "dim")), *quoted]
    yield "To decide", _format_approval_diff(goal)
    rules = [item.rule for item in goal.ruling.reasons] if goal.ruling else []
    if goal.state is GoalState.AWAITING_APPROVAL and DIFFERS_RULE in rules:
        yield "Differs", _format_interdiff(goal)
    if goal.state is GoalState.FAILED and goal.attempts:
        if (result := goal.result) and result.work:
            yield "Kept", [f"the partial work of {result.id}:", *format_changes(result.work)]
        yield "Output", strip_colours(goal.attempts[-1].output).strip().splitlines()[-12:]
    unknown = (
        item for item in goal.effects if format_effect_state(item) in ("unknown", "awaits approval")
    )
    yield (
        "Needs you",
        [f"{item.id} {format_effect_state(item)}: {item.proposal}" for item in unknown],
    )
    if goal.expired_at:
        yield "Expired", [f"its logs and artifacts were removed on {goal.expired_at:%Y-%m-%d}"]


def _format_history(goal: GoalView, work_item: WorkItem) -> Iterator[Text]:
    """Yield a line for each goal of `work_item`, with `goal` in bold."""
    width = max(len(member.goal) for member in work_item.goals)
    states = max(len(work_item.state_of(member)) for member in work_item.goals)
    for member in work_item.goals:
        purpose = ": ".join(filter(None, [work_item.step_of(member), work_item.request_of(member)]))
        line = (
            f"{member.goal:<{width}}  {work_item.state_of(member):<{states}}  "
            f"{to_one_line(purpose, 300)}"
        )
        yield make_text((line, "bold" if member is goal else ""))


def _format_hidden_checks(goal: GoalView) -> Iterator[str]:
    """Yield each attempt's result in the hidden checks, which its agent was not told."""
    for attempt in goal.attempts:
        if attempt.validation and (digest := attempt.validation.hidden):
            evidence = Evidence.model_validate_json(read_artifact(goal, digest))
            yield f"{attempt.id}: {evidence.reason}"


def _format_attempts(goal: GoalView) -> Iterator[str | Text]:
    for attempt in goal.attempts:
        yield format_attempt(goal, attempt, with_reason=False)
        yield from map(format_run, attempt.progress)
        if attempt.reason:
            yield to_one_line(strip_colours(format_reason(goal, attempt)), 1000)


def _format_approval_diff(goal: GoalView) -> list[Text]:
    """Return the diff to approve: a tester's tests, or an author's edits of tests."""
    pending = goal.to_approve
    if not (pending and pending.candidate and (evidence := pending.validation)):
        return []
    digest = pending.candidate.diff if evidence.written else evidence.expectations
    if digest is None:
        return []
    if evidence.footprint and evidence.footprint.secrets:
        return [make_text("the diff is not shown here, since it may hold a secret")]
    start = with_core(lambda core: core.artifacts(goal.project).read_head(digest, _MAX_DIFF_BYTES))
    lines = [format_diff_line(line) for line in start.decode(errors="replace").splitlines()]
    return (
        [*lines, make_text("… and more: see the whole diff")]
        if len(start) == _MAX_DIFF_BYTES
        else lines
    )


def _format_interdiff(goal: GoalView) -> list[Text]:
    """Return the diff between the pending change's diff and the one presented earlier."""
    chosen = goal.get_attempt(goal.chosen)
    if not (goal.handed and chosen and chosen.candidate):
        return []

    def read_edits(work: Snapshot) -> list[str]:
        start = with_core(lambda core: core.artifacts(goal.project).read_head(work.diff, MIB // 4))
        lines = start.decode(errors="replace").splitlines()
        return [item for item in lines if item.startswith(("+", "-")) and item[:4] != "--- "]

    lines = list(
        unified_diff(read_edits(goal.handed.work), read_edits(chosen.candidate), n=1, lineterm="")
    )[2:]
    legend = "The first column has - for an edit that is no longer made, and + for a new edit."
    rest = [make_text("… and more: see the whole diff")] * (len(lines) > 60)
    visible = [format_diff_line(line) for line in lines[:60] if not line.startswith("@@")]
    return (
        [make_text(legend), *visible, *rest] if lines else [make_text("It makes the same edits.")]
    )


def format_diff_line(line: str) -> Text:
    return make_text((line, {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], "")))


def _list_next_steps(
    goal: GoalView, work_item: WorkItem, is_brief: bool = False
) -> list[tuple[str, str]]:
    def make_step(command: str, purpose: str, options: str = "") -> tuple[str, str]:
        return f"purrallel {command} {goal.goal}{options}", purpose

    diff = [make_step("diff", "read the change")] if goal.result else []
    logs = make_step("logs", "read all the output")
    revise = make_step("revise", "continue from it, with a comment", ' "…"')
    status, current = work_item.get_status(goal), work_item.current
    is_superseded = not current.state.ended or (
        goal.state is not GoalState.DELIVERED and current.created_at > goal.created_at
    )
    match goal.state:
        case _ if goal.state.ended and is_superseded:
            return [(f"purrallel show {current.goal}", "see its follow-up goal")]
        case _ if goal.revised_as and status is not DeliveryStatus.MERGED:
            return [(f"purrallel show {goal.revised_as}", "see its follow-up goal")]
        case GoalState.RUNNING:
            return [make_step("wait", "follow it"), make_step("cancel", "stop it")]
        case _ if goal.is_question:
            return [logs]
        case GoalState.AWAITING_APPROVAL if goal.plan_to_approve:
            return [
                make_step("approve", "begin this plan"),
                make_step("reject", "ask for another", ' --reason "…"'),
            ]
        case GoalState.AWAITING_APPROVAL if goal.chosen is None:
            return [
                make_step("diff", "read the tests"),
                make_step("approve", "have the code written"),
                make_step("reject", "ask for other tests", ' --reason "…"'),
            ]
        case GoalState.BLOCKED if goal.chosen is None:
            return [
                make_step("mandate", "let the Chief plan", " --grant"),
                make_step("cancel", "give it up"),
            ]
        case GoalState.AWAITING_APPROVAL:
            return [
                *diff,
                make_step("approve", "deliver it"),
                make_step("reject", "refuse it"),
                revise,
            ]
        case GoalState.BLOCKED:
            return [
                make_step(
                    "merge" if goal.way is DeliveryMode.MERGE else "retry",
                    "once the cause is fixed",
                ),
                make_step("fetch", "or take the commit as it is"),
            ]
        case GoalState.DELIVERED if goal.scope.resources.authorisation:
            return [
                make_step("report", "read the report"),
                make_step("verify", "check its signed record"),
            ]
        case GoalState.DELIVERED if is_rollback(goal) and status in (
            DeliveryStatus.UNMERGED,
            DeliveryStatus.MERGED,
        ):
            return [
                *diff,
                (f"purrallel show {work_item.lead.goal}", "see the goal that it was for"),
            ]
        case GoalState.DELIVERED if status is DeliveryStatus.UNMERGED:
            is_in_repo = Path.cwd().is_relative_to(goal.repo)
            git = "git" if is_in_repo else f"git -C {shlex.quote(goal.repo)}"
            merge = make_step("merge", "validate it on the current branch, and merge it")
            git_command = f"{git} merge {goal.branch}"
            if is_remote(goal.repo):
                git_command = f"git pull {shlex.quote(goal.repo)} {goal.branch}"
            if not work_item.has_branch(goal):
                return [*diff, merge, make_step("fetch", "or put it on a branch again")]
            return [*diff, merge, (git_command, "or take it as it is")]
        case GoalState.DELIVERED:
            review = [
                make_step("approve", "confirm that you reviewed this sample")
            ] * goal.to_review
            rollback = [make_step("rollback", "revert it")] * (status is DeliveryStatus.MERGED)
            details = make_step("show", "see the evidence in full")
            verify = make_step("verify", "check its signed record")
            return [*diff, *review, details if is_brief else verify, *rollback]
        case _:
            if goal.origin and is_rollback(goal):
                return [logs, (f"purrallel rollback {goal.origin.goal}", "once the cause is fixed")]
            retries = [
                make_step("retry", purpose_text, f" {options}".rstrip())
                for options, purpose_text in _list_retry_options(goal)
            ]
            manual = [revise, make_step("shell", "or work on it yourself, in the sandbox")]
            return [logs, *diff, *retries, *(manual if goal.attempts else [])]


def _list_retry_options(goal: GoalView) -> list[tuple[str, str]]:
    """Return the options with which `retry` could succeed, each with when to use it."""
    options: list[tuple[str, str]] = []
    validations = [attempt.validation for attempt in goal.attempts if attempt.validation]
    if validations and goal.baseline:
        options += iter_retry_options(validations[-1], goal.baseline.checks, goal.known_failing)
    reason = goal.reason or ""
    if "commit hooks" in reason:
        options.append(('--message "…"', "with a message of your own"))
        options.append(("--no-verify", "without your commit hooks"))
    if "could not sign" in reason:
        options += [("", "once the key is unlocked"), ("--no-sign", "without a signature")]
    if "budget" in reason:
        options.append(("--budget USD", "with more money"))
    if re.search("timed out|timeout", reason):
        options.append(("--timeout DURATION", "with more time"))
    return options or [("", "once the cause is fixed" if goal.obstacle else "try again")]
