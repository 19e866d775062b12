"""A project's own tools. Each runs in a sandbox on the base, which no agent has touched."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from purrallel.activities.promoter.effects.effect_request import EffectRequest, Result
from purrallel.activities.runtime.environments import open_environment
from purrallel.gateway.canaries import Canaries
from purrallel.gateway.hosts import Proxy
from purrallel.gateway.incidents import Incidents
from purrallel.gateway.server import Gateway
from purrallel.models.goals.spec import ProjectTool
from purrallel.models.hosts import HostRule
from purrallel.models.results.effects import ExecutionReport, Sample, ToolCall
from purrallel.sandbox.bridge import wrap_with_bridge
from purrallel.sandbox.spec import ExitStatus
from purrallel.sandbox.toolchain.workspaces import create_agent_workspace
from purrallel.sandbox.workspace.scratch import Scratch
from purrallel.support.model import to_canonical_json
from purrallel.support.text import to_one_line
from purrallel.support.units import MIB

_TIMEOUT = 600


async def call(request: EffectRequest, proposal: ToolCall) -> Result:
    tool = request.terms.tools[proposal.tool]
    key = {"PURRALLEL_EFFECT_KEY": request.effect.key}
    exit_status, output = await _run(
        request, tool, tool.command, to_canonical_json(proposal.arguments), key
    )
    if exit_status.exceeded_cap:
        report, output = ExecutionReport.UNANSWERED, f"It was stopped: {exit_status.exceeded_cap}"
    else:
        report = ExecutionReport.FAILED if exit_status.code else ExecutionReport.DONE
    return Result(
        ExecutionReport.REFUSED
        if tool.reads_only and report is not ExecutionReport.DONE
        else report,
        output,
    )


async def sample(request: EffectRequest, proposal: ToolCall) -> Sample:
    """Run the tool's `observe` command, which gets neither the arguments nor the effect's key."""
    tool = request.terms.tools[proposal.tool]
    assert tool.observe is not None
    exit_status, output = await _run(request, tool, tool.observe, "", {})
    keys = list(dict.fromkeys(word for word in output.split() if len(word) == 32))
    if exit_status.code or exit_status.exceeded_cap:
        return Sample(
            error=f"its observer failed: {exit_status.exceeded_cap or to_one_line(output, 300)}"
        )
    if len(keys) > 10_000 or len(output) >= MIB:
        return Sample(error="its observer printed over 10,000 keys, or over 1 MiB")
    return Sample(found=tuple(keys))


async def _run(
    request: EffectRequest,
    tool: ProjectTool,
    command: str,
    stdin_text: str,
    variables: Mapping[str, str],
) -> tuple[ExitStatus, str]:
    lease, output = request.take_lease, bytearray()
    secret = {name: value for name, value in request.secrets.items() if name == tool.secret}
    hosts = list(map(HostRule.parse, tool.hosts))
    incidents = Incidents(
        lambda note: output.extend(f"[gateway] {note}\n".encode()), lambda _: None
    )
    gateway = Gateway(
        {}, Proxy(hosts, incidents, network=request.network), {}, Canaries(), incidents
    )

    scratch = Scratch.create(lease.host.scratch, request.effect.id)
    try:
        env = await open_environment(lease, request.terms, scratch)
        env.control = replace(
            env.control, on_output=lambda data: output.extend(data[: MIB - len(output)])
        )
        (stdin := env.directory / "arguments").write_text(stdin_text)

        def run() -> ExitStatus:
            launch, mounts = wrap_with_bridge(env, command, env.directory / "gateway", hosts)
            return env.run(
                launch.command,
                create_agent_workspace(env, "tool", env.terms.base.commit),
                timeout=min(env.terms.timeout, _TIMEOUT),
                variables={**launch.variables, **variables, **secret},
                mounts=mounts,
                stdin=stdin,
            )

        async with gateway.serve(env.directory / "gateway"):
            exit_status = await asyncio.to_thread(run)
    finally:
        await asyncio.to_thread(scratch.remove)
    return exit_status, output.decode(errors="replace")
