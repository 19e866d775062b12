"""What Purrallel writes on a forge, in Markdown.

Words that an agent or a user chose are set as code, where they cannot mention, close or load
anything.
"""

import re
import textwrap
from collections.abc import Iterable

from purrallel.models.goals.forge import (
    COMMENT_MARKER,
    PULL_BEGIN,
    PULL_END,
    ForgeKind,
    IssueLink,
    Repository,
)
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.results.evidence import Strength
from purrallel.models.results.summary import (
    HEADLINES,
    UNVERIFIED_NOTE,
    format_code_block,
    summarize_goal,
)
from purrallel.models.states import GoalState
from purrallel.models.views import GoalView
from purrallel.support.text import format_code_fence, to_one_line, truncate

_UNCHECKED = "Not checked: "
_DETAILS = ("Tasks", "Changed", "Left out", "Risk")
_SAFE_WORD = re.compile(r"""(?i)(?!.*\bGH-\d)[("]?[+-]?(\d[\d,.%]*|[^\W_]+(['-][^\W_]+)*)?[)"]?""")
_CLOSING_KEYWORD = re.compile(r"(?i)\b(?P<start>clos|fix|resolv|implement)(?=.*(#\d|/issues/\d))")
_STATE_MESSAGES = {
    GoalState.AWAITING_APPROVAL: "Purrallel has a change for this, which waits for approval.",
    GoalState.BLOCKED: "Purrallel has a validated change for this, but could not deliver it.",
    GoalState.DELIVERED: "Purrallel has a validated change for this.",
    GoalState.FAILED: "Purrallel did not achieve this.",
    GoalState.CANCELLED: "Purrallel's work on this was cancelled.",
}


def render_pull_body(goal: GoalView, spec: ResolvedSpec) -> str:
    """Return Purrallel's part of a pull request's description."""
    assert spec.forge is not None
    parts = summarize_goal(goal)
    verdict = [line for line in parts.get("Verdict", []) if not line.startswith(_UNCHECKED)]
    unchecked = [e.removeprefix(_UNCHECKED) for e in parts.get("Verdict", []) if e not in verdict]
    lists = {
        "Verdict": verdict,
        "Evidence": parts["Evidence"],
        "What nobody checked": [line[:1].upper() + line[1:] for line in unchecked],
        "Disputed tests": parts.get("Disputed", []),
    }
    details = {key: lines for key, lines in parts.items() if key in _DETAILS}
    blocks = [
        *([] if spec.closes else [_escape_text(goal.objective, 1000)]),
        *(
            f"### {heading}\n\n{_format_bullets(lines)}"
            for heading, lines in lists.items()
            if lines
        ),
        *_format_agent_summaries(goal),
        f"<details><summary>Files and risk</summary>\n\n{format_code_block(details)}\n\n</details>",
        f"An agent proposed this, and Purrallel validated `{goal.commit}` as `{goal.goal}`. "
        "That says nothing about any later commit.",
    ]
    if spec.forge.forge is ForgeKind.GITLAB:  # It obeys "closes #1" even in code.
        blocks = [_CLOSING_KEYWORD.sub("\\g<start>\u2060", line) for line in blocks]
    closing = [_format_issue_reference(spec.closes, spec.forge)] if spec.closes else []
    return "\n\n".join([PULL_BEGIN, *closing, *blocks, PULL_END])


def format_commit_status(goal: GoalView) -> str:
    """Return the description of a commit status, which GitHub limits to 140 characters."""
    proved = "Proved: tests that failed before the change pass with it"
    message = proved if goal.evidence is Strength.PROVED else "The checks pass, but prove no change"
    return truncate(f"{message} ({goal.goal})", 140)


def render_issue_comment(goal: GoalView, spec: ResolvedSpec) -> str:
    """Return the comment that says how the work on an issue stands."""
    lines = [f"**{_format_state(goal)}**"]
    if goal.pull_request:
        lines.append(f"Pull request: {goal.pull_request}")
    if goal.state is GoalState.DELIVERED:
        lines.append(_format_bullets(summarize_goal(goal).get("Verdict", [])))
    elif goal.reason and not spec.hidden_checks:  # The reason may quote a hidden check.
        lines.append(format_code_fence(to_one_line(goal.reason, 1000)))
    if goal.pull_request_note:
        lines.append(_escape_text(goal.pull_request_note))
    return "\n\n".join([COMMENT_MARKER, *lines, f"For the rest: `purrallel show {goal.goal}`"])


def _format_state(goal: GoalView) -> str:
    if goal.pull_request_state:
        return f"Purrallel's pull request for this was {goal.pull_request_state}."
    if goal.revises and goal.revises.pull and goal.state is not GoalState.DELIVERED:
        state = HEADLINES[goal.state].lower().replace("your ", "")
        return f"{_STATE_MESSAGES[GoalState.DELIVERED]} Its latest revision is not pushed: {state}."
    return _STATE_MESSAGES[goal.state]


def _format_issue_reference(issue: IssueLink, repository: Repository) -> str:
    source, number = issue.repository, issue.number
    if source.api != repository.api:  # No forge closes an issue on another.
        return f"This is for {source.web}/{source.repository}/issues/{number}"
    is_same_repo = source.repository.lower() == repository.repository.lower()
    return f"Closes {'' if is_same_repo else source.repository}#{number}"


def _format_agent_summaries(goal: GoalView) -> list[str]:
    """What the agent said of the first change, and of each revision."""
    earlier = goal.revises.pull.accounts if goal.revises and goal.revises.pull else ()
    accounts = list(dict.fromkeys(filter(None, [*earlier, goal.agent_summary])))
    blocks = [
        f"{'After a revision:' if number else f'This is {UNVERIFIED_NOTE}.'}\n\n"
        f"{format_code_fence(_wrap_text(line))}"
        for number, line in enumerate(accounts)
    ]
    return ["### The agent's account", *blocks] if blocks else []


def _wrap_text(text: str) -> str:
    """A forge does not wrap code, so a long paragraph would have to be scrolled through."""
    lines = text.split("\n")
    return "\n".join(textwrap.fill(line, 100) if len(line) > 160 else line for line in lines)


def _format_bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_escape_text(line)}" for line in list(lines)[:20])


def _escape_text(text: str, max_length: int = 500) -> str:
    """Return `text` as one line, with everything except ordinary words in code spans."""
    pieces = re.findall(r"(`[^`]+`|\S+?)([,.:;?!]*)(?: |$)", to_one_line(text, max_length))
    return " ".join(_escape_word(word) + punctuation for word, punctuation in pieces)


def _escape_word(word: str) -> str:
    if _SAFE_WORD.fullmatch(word) or re.fullmatch("`[^`]+`", word):
        return word
    ticks = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
    return f"{ticks} {word} {ticks}" if "`" in word else f"`{word}`"
