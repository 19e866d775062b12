"""What a question keeps of a project's defaults: its agent, its sandbox and its limits."""

from purrallel.models.goals.spec import GoalSpec

_INHERITED_FIELDS = {
    "objective",
    "is_question",
    "repo",
    "base",
    "cluster",
    "remote",
    "image",
    "caps",
}
_INHERITED_FIELDS |= {
    "timeout",
    "budget",
    "subscription",
    "allow_hosts",
    "allow_web",
    "env",
    "copies",
}


def to_question_spec(spec: GoalSpec) -> GoalSpec:
    """One agent gets one try. Nothing is installed, built, checked, committed or delivered."""
    agents = spec.agents[:1]
    return GoalSpec(
        **{name: getattr(spec, name) for name in _INHERITED_FIELDS},
        agents=agents,
        agent_cmds=() if agents else spec.agent_cmds[:1],
        attempts=1,
        setup=(),
        build=(),
        artifacts=(),
        no_verify=True,
        no_sign=True,
    )
