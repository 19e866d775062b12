"""Large boards and large diffs, for the console's tests and its benchmark."""

from purrallel import commands
from purrallel.domain.furrboard.record import GoalRecord
from purrallel.models.ids import derive_project_id
from purrallel.models.results.evidence import Verdict
from purrallel.models.states import Step
from tests.support import samples


async def clone_goal(board_server, goal, copies):
    """Copy a goal's whole record, with each copy a minute older than the one before."""
    for table in ("goals", *(name for name in GoalRecord.model_fields if name != "goal")):
        await board_server.sql(
            f"INSERT INTO {table} SELECT copy.* FROM {table} AS t, generate_series(1, {copies}) n,"
            f" json_populate_record(t, replace(to_json(t)::text, '{goal}', '{goal}-' || n)::json)"
            f" AS copy WHERE t.{'id' if table == 'goals' else 'goal'} = '{goal}'"
        )
    age = "split_part(id, '-', -1)::int * interval '1 minute'"
    await board_server.sql(
        f"UPDATE goals SET created_at = created_at - {age}, ended_at = ended_at - {age}"
        f" WHERE id LIKE '{goal}-%'"
    )
    await board_server.sql("ANALYZE")


def build_new_file_diff(path, lines):
    """Build a diff that adds `path` with `lines` lines of Python."""
    head = f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n"
    body = (
        f'+total_{n} = split({n}, people=len("abc"))  # line {n}\n' for n in range(1, lines + 1)
    )
    return f"{head}@@ -0,0 +1,{lines} @@\n{''.join(body)}"


async def create_goal_awaiting_approval(board_server, diff, **spec_fields):
    """Create a goal whose candidate has `diff`, and return its id."""
    goal = await board_server.create_queued_goal(**spec_fields)
    artifacts = board_server.proposer.artifacts(
        derive_project_id(samples.make_spec(**spec_fields).checkout)
    )
    work = samples.make_snapshot().model_copy(update={"diff": await artifacts.put(diff.encode())})
    grant = await board_server.assign(goal)
    await board_server.proposer.execute(commands.SubmitCandidate(grant=grant, work=work))

    evidence = samples.make_evidence(work.commit, Verdict.CHANGED_EXPECTATIONS)
    evidence = evidence.model_copy(update={"results": await artifacts.put(b"[]")})
    grant = await board_server.take_lease(goal, Step.VALIDATE, f"{goal}.1")
    await board_server.validator.execute(commands.RecordEvidence(grant=grant, evidence=evidence))
    return goal


async def create_failed_goal(board_server, **spec_fields):
    goal = await board_server.create_queued_goal(attempts=1, **spec_fields)
    grant = await board_server.assign(goal)
    await board_server.proposer.execute(
        commands.FailAttempt(grant=grant, reason="it changed nothing")
    )
    return goal
