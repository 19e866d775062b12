"""Derives the configuration of `watch` from its options, and rejects bad input."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from urllib.parse import urlsplit

from purrallel.client.submission.destinations import resolve_target_branch
from purrallel.forges.git_access import Remotes
from purrallel.forges.hosts import require_token
from purrallel.forges.upstream import resolve_repository
from purrallel.git.checkout import Checkout
from purrallel.models.errors import BadInput
from purrallel.models.goals.forge import Repository
from purrallel.models.goals.goal_file import find_defaults_file, with_defaults
from purrallel.models.goals.spec import Criteria, GoalSpec
from purrallel.models.goals.triggers import TriggerLimits
from purrallel.models.ids import ProjectId, derive_project_id
from purrallel.models.money import format_usd, to_micros
from purrallel.support.text import ignore_notice
from purrallel.transport.cli.options import build_model, to_flag
from purrallel.transport.cli.output.terminal import notify
from purrallel.transport.cli.submission import prepare_submission

DAILY_BUDGET, GOALS_PER_DAY = Decimal(50), 5
"""By default, a goal's budget is such that a day has room for this many at the least."""
NO_LIMIT = "none"


@dataclass(frozen=True)
class WatchConfig:
    label: str
    options: Mapping[str, object]
    """The fields of a goal that were given as options."""
    spec: GoalSpec
    """The goal for any issue, apart from its objective and its base."""
    project: ProjectId
    remotes: Remotes
    pace: TriggerLimits
    rounds: int

    @property
    def repository(self) -> Repository:
        return self.remotes.repository

    @cached_property
    def source(self) -> str:
        """The repository's name in triggers, which is the same from every clone."""
        site = urlsplit(self.repository.web)
        return f"{site.netloc}{site.path}/{self.repository.repository}".lower()

    def build_latest_spec(self) -> GoalSpec:
        return _with_latest_base(self.spec, self.remotes)


def build_watch_config(
    label: str, options: Mapping[str, object], at_once: int, daily_budget: str | None, rounds: int
) -> WatchConfig:
    if not label.strip() or "," in label or len(label) > 255:
        raise BadInput("--label takes the name of one label, with no comma in it.")
    spec = GoalSpec.parse({"objective": "…", **options, "pr": True}, to_flag)
    checkout = Checkout.discover(spec.repo)
    tree, merged = checkout.git.read_tree(checkout.resolve("HEAD")), spec
    if defaults_path := find_defaults_file(checkout.subdirectory, tree):
        merged = with_defaults(
            spec, checkout.git.read_blob(tree[defaults_path].object), ignore_notice
        )

    repository = resolve_repository(checkout, merged, notify)
    remotes = Remotes.from_token(checkout.git, repository, merged.remote, require_token(repository))
    based_on = spec.base.removeprefix(f"{merged.remote}/") if spec.base != "HEAD" else None
    into = resolve_target_branch(checkout, merged.into or based_on, local=False)
    if based_on not in (None, into):
        raise BadInput("Each goal starts from the tip of the --into branch. Leave out --base.")

    fixed = {"into": into, "remote": merged.remote, "pr_repo": repository.repository}
    spec = spec.model_copy(update=fixed)
    with prepare_submission(_with_latest_base(spec, remotes)) as trial:
        pace, budget = _resolve_budgets(trial.terms, at_once, daily_budget)
    spec = spec.model_copy(update={"budget": budget} if budget is not None else {})
    return WatchConfig(
        label.strip(), options, spec, derive_project_id(trial.terms.checkout), remotes, pace, rounds
    )


def _with_latest_base(spec: GoalSpec, remotes: Remotes) -> GoalSpec:
    assert spec.into is not None
    return spec.model_copy(update={"base": remotes.fetch_target(spec.into)})


def _resolve_budgets(
    goal: Criteria, at_once: int, daily_budget: str | None
) -> tuple[TriggerLimits, Decimal | None]:
    """Return the limits, and the per-goal budget that is needed to enforce the daily one."""
    if daily_budget == NO_LIMIT or (daily_budget is None and goal.subscription):
        return build_model(TriggerLimits, at_once=at_once, daily_budget=None), goal.budget
    if goal.subscription:
        raise BadInput(
            "A subscription's cost is unknown, so --daily-budget cannot be enforced. Drop it."
        )

    default = max(DAILY_BUDGET, GOALS_PER_DAY * (goal.budget or 0))
    pace = build_model(
        TriggerLimits,
        at_once=at_once,
        daily_budget=default if daily_budget is None else daily_budget,
    )
    assert pace.daily_budget is not None
    budget = pace.daily_budget / GOALS_PER_DAY if goal.budget is None else goal.budget
    if budget > pace.daily_budget:
        raise BadInput(
            f"A goal's budget of {format_usd(to_micros(budget))} is more than "
            f"--daily-budget, so none could "
            "start. Lower --budget, or raise --daily-budget."
        )
    return pace, budget
