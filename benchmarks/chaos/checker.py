"""What must hold after a run. It reads git, the process table, the logs and the database, and
imports nothing of the product, so that a bug in the product cannot also fool the checker."""

from collections import Counter

import asyncpg
import psutil

# Each query returns one line for each thing that is wrong.
INVARIANT_QUERIES = {
    "a goal has not ended": "SELECT id || ' is ' || state FROM goals WHERE ended_at IS NULL",
    "a delivery is doubled, or does not match its goal": """
        SELECT g.id FROM goals g LEFT JOIN deliveries d ON d.goal = g.id AND NOT d.withdrawn
        GROUP BY g.id HAVING count(d.goal) != (g.state = 'delivered')::int
            OR count(d.goal) != count(d.confirmed_at)""",
    "a delivery lacks evidence": """
        SELECT d.goal FROM deliveries d JOIN candidates c USING (attempt, commit)
        WHERE NOT d.withdrawn AND (d.decision IS NULL OR NOT EXISTS (
            SELECT FROM reviews r WHERE (r.attempt, r.commit) = (d.attempt, d.commit)
                AND r.passed AND r.checkpoint IS NOT NULL AND r.evidence ->> 'commit' = d.commit
                AND r.reviewer NOT IN (c.proposer, d.promoter)))""",
    "a write came under a lease that had been taken over": """
        WITH events AS (SELECT position, goal, event::jsonb AS event FROM audit_events),
        writes AS (
            SELECT position, goal, event ->> 'command' AS command, event #> '{arguments,grant}' AS g
            FROM events WHERE event -> 'arguments' ? 'grant'),
        grants AS (
            SELECT (receipt ->> 'revision')::bigint AS position, receipt ->> 'goal' AS goal,
                receipt -> 'grant' AS g
            FROM receipts WHERE receipt -> 'grant' != 'null')
        SELECT DISTINCT w.goal || ': ' || w.command || ' with fence ' || (w.g ->> 'fence')
        FROM writes w JOIN grants later ON later.goal = w.goal AND later.position < w.position
            AND later.g - 'fence' - 'holder' = w.g - 'fence' - 'holder'
            AND later.g -> 'fence' > w.g -> 'fence'""",
    "a write came for an attempt that had ended": """
        SELECT a.id || ': ' || (e.event ->> 'command') FROM audit_events e
        JOIN attempts a ON a.id = e.event #>> '{arguments,grant,attempt}'
        WHERE a.state IN ('lost', 'cancelled') AND (e.event ->> 'at')::timestamptz > a.ended_at""",
    "more slots were held than a limit allows": """
        WITH held AS (
            SELECT r.project, a.started_at, coalesce(r.released_at, 'infinity') AS released_at
            FROM reservations r JOIN attempts a ON a.id = r.attempt)
        SELECT DISTINCT l.name FROM limits l, held now
        WHERE l.slots < (
            SELECT count(*) FROM held h WHERE (l.scope = 'engagement' OR h.project = l.name)
                AND h.started_at <= now.started_at AND now.started_at < h.released_at)""",
    "a budget was exceeded": """
        SELECT g.id FROM goals g JOIN charges c ON c.goal = g.id GROUP BY g.id
        HAVING sum(c.known + c.at_most + c.reserved) > (g.terms ->> 'budget')::numeric * 1e6""",
    "an agent had more tries than it was allowed": """
        SELECT g.id FROM goals g JOIN attempts a ON a.goal = g.id
        WHERE a.state != 'lost' AND a.carries = '[]'
        GROUP BY g.id, a.lane HAVING count(*) > (g.terms ->> 'attempts')::int""",
    "a reservation is left that is not shown as unknown": """
        SELECT a.id FROM attempts a JOIN reservations r ON r.attempt = a.id
        WHERE r.released_at IS NULL AND a.state != 'lost'
            OR r.released_at IS NOT NULL
            AND EXISTS (SELECT FROM charges c WHERE c.attempt = a.id AND c.reserved > 0)""",
    "a lease is left": "SELECT subject FROM leases WHERE NOT ended",
}
_DELIVERIES = """
    SELECT d.goal, d.commit, d.branch, (g.terms ->> 'merge')::bool AS merged
    FROM deliveries d JOIN goals g ON g.id = d.goal WHERE NOT d.withdrawn"""
_PROPOSED = """
    SELECT proposal ->> 'branch', proposal ->> 'new' FROM effects
    WHERE state = 'done' AND proposal ->> 'old' IS NULL"""
_VALIDATED_COMMITS = """
    SELECT coalesce(evidence #>> '{batch,work,commit}', commit) FROM reviews WHERE passed"""
_FIGURES = {
    "merges_by_size_of_batch": """
        SELECT coalesce(jsonb_array_length(r.evidence #> '{batch,goals}'), 1), count(*)
        FROM deliveries d JOIN reviews r USING (attempt, commit) JOIN goals g ON g.id = d.goal
        WHERE (g.terms ->> 'merge')::bool AND NOT d.withdrawn GROUP BY 1 ORDER BY 1""",
    "goals_by_kind": """
        SELECT split_part(id, '-', 1) || ' ' || state, count(*) FROM goals GROUP BY 1 ORDER BY 1""",
    "goals": "SELECT state, count(*) FROM goals GROUP BY 1 ORDER BY 1",
    "attempts": "SELECT state, count(*) FROM attempts GROUP BY 1 ORDER BY 1",
    "steps_taken_again": "SELECT step, sum(faults) FROM leases GROUP BY 1 ORDER BY 1",
    "slots_shown_as_unknown": "SELECT attempt, host FROM reservations WHERE released_at IS NULL",
}
_SLOTS = "SELECT split_part(name, '-', 1), slots FROM limits WHERE scope = 'project'"


async def check(database, remotes, marker, peaks):
    """`marker` is in the sandboxes' command lines; `peaks` has their maximum concurrency."""
    db = await asyncpg.connect(database)
    try:
        violations = await check_database(db)
        accepted = {tuple(row) for row in await db.fetch(_PROPOSED)}
        violations += check_git(remotes, await db.fetch(_DELIVERIES), accepted)
        violations += check_main_branch(
            remotes, {row[0] for row in await db.fetch(_VALIDATED_COMMITS)}
        )
        violations += check_processes(marker, peaks, dict(await db.fetch(_SLOTS)))
        figures = {name: dict(await db.fetch(query)) for name, query in _FIGURES.items()}
    finally:
        await db.close()
    figures["slots_shown_as_unknown"] = list(figures["slots_shown_as_unknown"])
    return {**figures, "most_agents_at_once": dict(peaks), "violations": violations}


async def check_database(db):
    results = [(invariant, await db.fetch(query)) for invariant, query in INVARIANT_QUERIES.items()]
    return [f"{invariant}: {row[0]}" for invariant, rows in results for row in rows]


def check_git(remotes, deliveries, accepted):
    """`accepted` has the branches that the board accepted, even if it withdrew their merges."""
    branches, merged, violations = {}, [], []
    for remote in remotes:
        listed = remote.git(
            "branch", "--list", "purrallel/*", "--format=%(refname:short) %(objectname)"
        )
        branches |= dict(map(str.split, listed.splitlines()))
        history = remote.git(
            "log", "--format=%(trailers:key=Purrallel-Goal,valueonly,separator=) %H", "main"
        )
        merged += [tuple(words) for words in map(str.split, history.splitlines()) if words[1:]]
        for commit in remote.git("reflog", "--format=%H", "main").split():
            if commit not in history:
                violations.append(f"main has lost a commit: {commit}")

    expected = Counter((row["goal"], row["commit"]) for row in deliveries if row["merged"])
    lost = [row["goal"] for row in deliveries if branches.get(row["branch"]) != row["commit"]]
    violations += [f"a delivery's branch is lost: {goal}" for goal in lost]
    violations += [f"a merge is lost: {goal}" for goal, _ in expected - Counter(merged)]
    violations += [
        f"a merge is doubled, or was not accepted: {g}" for g, _ in Counter(merged) - expected
    ]
    return violations + [
        f"a branch was not accepted: {name}" for name, _ in branches.items() - accepted
    ]


def check_main_branch(remotes, checked):
    """Main only moved to commits that are `checked`, and never took both sides of a clash."""
    violations = []
    for remote in remotes:
        first = remote.git("rev-list", "--max-parents=0", "main")
        tips = set(remote.git("reflog", "--format=%H", "main").split()) - {first}
        violations += [
            f"main moved to a commit that was not checked: {value}" for value in tips - checked
        ]
        lines = Counter(remote.git("diff", first, "main").splitlines())
        clashes = (line for line, times in lines.items() if times > 1 and line[:6] == "+clash")
        violations += [f"main fails its check: {value[1:]}" for value in clashes]
    return violations


def check_logs(services):
    """Temporal hides a workflow that one worker cannot run, by trying it on another."""
    failed = (name for name, service in services.items() if "Failed activation" in service.log)
    return [f"a worker could not run a workflow: {name}" for name in failed]


def check_processes(marker, peaks, slots):
    listed = (
        " ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])
    )
    left = [
        f"a process is left: {cmdline[-200:]}" for cmdline in listed if f": {marker}" in cmdline
    ]
    return left + [f"{peaks[e]} agents ran at once in {e}" for e in peaks if peaks[e] > slots[e]]
