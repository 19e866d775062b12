"""The statistics count what they say that they count."""

from datetime import UTC, datetime, timedelta

from purrallel.domain.furrboard.statistics import AttemptFacts, GoalFacts, compute_stats
from purrallel.models.states import AttemptState, GoalState
from purrallel.models.views import Cost

START = datetime(2026, 3, 1, 23, 59, tzinfo=UTC)


def build_attempt(label, state, judged=None, cents=0, unknown=False, is_rebase=False, task="main"):
    at = judged and START + timedelta(seconds=judged)
    state = AttemptState(state)
    return AttemptFacts(task, ord(label), label, state, is_rebase, at, cents * 10_000, unknown)


def build_goal(state, *attempts, later=0, revision=False, people=0, follows=None, undoes=False):
    at = START + timedelta(hours=later)
    return GoalFacts(GoalState(state), at, revision, people, follows, undoes, False, list(attempts))


def test_with_no_goals_nothing_is_claimed():
    stats = compute_stats({})

    assert stats.time_to_evidence_s is stats.cost_per_delivery is stats.failure_rate is None


def test_each_figure_overall_and_by_agent():
    rebase = build_attempt("a", "accepted", 9000, is_rebase=True)
    stats = compute_stats(
        {
            "race": build_goal(
                "delivered",
                *(
                    build_attempt("a", "rejected", 10, 100),
                    build_attempt("b", "superseded", None, 50),
                ),
                *(build_attempt("a", "lost"), build_attempt("a", "accepted", 40, 100)),
            ),
            "merge": build_goal("delivered", rebase, later=1, people=1, follows="race"),
            "undo": build_goal(
                "delivered", rebase, later=2, people=1, follows="merge", undoes=True
            ),
            "failure": build_goal("failed", build_attempt("b", "rejected", 30, 150, unknown=True)),
            "revision": build_goal(
                "delivered", build_attempt("b", "accepted", 80), revision=True, people=1
            ),
            "unmade": build_goal("failed", later=3, people=1, follows="revision", undoes=True),
            "waiting": build_goal("running", later=4),
        }
    )

    assert (stats.goals, stats.delivered, stats.failed) == (4, 2, 1)
    assert (stats.time_to_evidence_s, stats.rework, stats.interventions) == (30, 2, 4)
    assert stats.cost_per_delivery == Cost(usd=2, unknown=True)
    assert (stats.failure_rate, stats.rollback_rate) == (0.3333, 0.5)
    a, b = stats.by_agent.values()
    assert (a.cost_per_delivery, a.rework) == (Cost(usd=2, unknown=False), 1)
    assert (a.failure_rate, a.rollback_rate, b.failure_rate, b.rollback_rate) == (0, 1, 0.5, 0)
    assert [(day.day.day, day.goals, day.open) for day in stats.by_day] == [(1, 3, 0), (2, 1, 1)]


def test_a_teams_delivery_counts_only_for_the_agents_whose_work_is_in_it():
    joined = build_attempt("a", "accepted", is_rebase=True)
    won = build_attempt("b", "accepted", cents=30, task="x")
    stats = compute_stats(
        {
            "without a": build_goal(
                "delivered", build_attempt("c", "planned", task="plan"), won, joined
            ),
            "despite a": build_goal(
                "delivered", build_attempt("a", "failed", cents=5, task="x"), won, joined
            ),
            "but for a": build_goal("failed", won, build_attempt("a", "rejected", task="y")),
            "merge": build_goal("delivered", joined, later=1, follows="despite a"),
            "kept work": build_goal("delivered", joined, revision=True),
        }
    )

    counts = {
        name: (e.goals, e.delivered, e.failed, e.cost.usd) for name, e in stats.by_agent.items()
    }
    assert counts == {"a": (2, 0, 2, 0.05), "b": (3, 2, 0, 0.9), "c": (1, 1, 0, 0)}


def test_an_agent_keeps_the_delivery_of_its_rebased_work():
    rebased = build_attempt("a", "superseded"), build_attempt("a", "accepted", is_rebase=True)

    assert compute_stats({"moved": build_goal("delivered", *rebased)}).by_agent["a"].delivered == 1


def test_an_answered_question_is_one_of_its_days_goals():
    [day] = compute_stats({"why": build_goal("answered", build_attempt("a", "answered"))}).by_day

    assert (day.goals, day.answered, day.open) == (1, 1, 0)
