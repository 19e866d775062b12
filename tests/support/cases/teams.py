"""Goal files with a task graph or a Chief, and script agents that execute them."""

import json
import shlex

# Each task's objective is the command that does it.
EVAL_OBJECTIVE = 'eval "$(sed -n 3p "$PURRALLEL_PROMPT_FILE")"'


def build_task(name, command, *needs, checks=()):
    return {"id": name, "objective": command, "needs": list(needs), "checks": list(checks)}


def submit(cli, check, tasks=(), *options, chief=None, **keys):
    def render_table(fields):
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items())

    defaults = {
        "objective": "Do it all",
        "checks": check,
        "agent_cmds": EVAL_OBJECTIVE,
        "attempts": 1,
    }
    goal = render_table(defaults | keys) + "".join(
        f"[[tasks]]\n{render_table(entry)}" for entry in tasks
    )
    (path := cli.cwd.parent / "goal.toml").write_text(
        goal + (f"[chief]\n{render_table(chief)}" if chief else "")
    )
    return cli("submit", path, "--json", *options)


def build_plan_command(*tasks):
    return f"echo {shlex.quote(json.dumps({'tasks': tasks}))} | purrallel-tool propose_plan"


def get_part_states(result):
    return {
        entry["name"]: entry["state"] for entry in result.json["tasks"] if entry["kind"] == "part"
    }
