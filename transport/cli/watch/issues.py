"""Turning a labelled issue into a goal."""

import tempfile
from dataclasses import replace
from pathlib import Path

from purrallel.client.submission.issues import quote_issue
from purrallel.client.submission.preparation import draft_submission
from purrallel.forges.status_comment import find_status_comment
from purrallel.models.goals.triggers import Trigger
from purrallel.models.views import GoalView
from purrallel.support.text import ignore_notice, to_one_line
from purrallel.transport.cli.session import with_core
from purrallel.transport.cli.watch.poll import PollContext


def format_issue_subject(number: int) -> str:
    return f"issue {number}"


def submit_issue(poll: PollContext, number: int) -> GoalView | None:
    """Open the issue's goal, unless it has one, or its label gives no authority."""
    setup, subject = poll.setup, format_issue_subject(number)
    if poll.find_goals(subject) or number in poll.state.issues:
        return None
    if reason := _find_skip_reason(poll, number):
        poll.notify_once(f"Issue {number} is left alone: {reason}")
        return None
    poll.require_capacity(setup.spec.budget)

    issue = quote_issue(poll.forge, setup.repository, number, poll.notify_once)
    trigger, request = Trigger(source=setup.source, subject=subject), setup.options.get("objective")
    with tempfile.TemporaryDirectory(prefix="purrallel-") as directory:
        template = draft_submission(setup.build_latest_spec(), Path(directory), ignore_notice)
        secrets = template.keyring.secrets
        spec = issue.apply_to(template.terms, secrets, str(request or "").strip(), comment=True)
        submission = replace(template, terms=spec)
        return with_core(
            lambda core: core.submit_prepared(submission, trigger=trigger, pace=setup.pace)
        )


def _find_skip_reason(poll: PollContext, number: int) -> str | None:
    labeller = poll.forge.find_labeller(number, poll.setup.label)
    hint = "Someone with write access can take the label off, and put it on again."
    if labeller is None:
        return f"the forge does not say who labelled it. {hint}"
    if not poll.can_write(labeller):
        return f"{to_one_line(labeller, 60)} labelled it, and has no write access. {hint}"
    if find_status_comment(poll.forge, number):
        return "Purrallel has commented on it from another board. To start anew, delete that."
    return None
