"""Connecting a sandboxed command to its gateway."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from purrallel.gateway.server import HOST, PORT, SOCKET, URL
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.hosts import Address, HostRule
from purrallel.sandbox import inside
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.spec import Mount
from purrallel.sandbox.toolchain.programs import TOOL_NAME

TOOL_PROGRAM = f"/purrallel/bin/{TOOL_NAME}"
"""The path in the sandbox of the program that, with `--mcp`, serves the gateway's tools."""
_INSIDE, _GATEWAY = Path("/purrallel/inside"), Path("/purrallel/gateway")
_CA_BUNDLE = Path("/purrallel/trusted.pem")
_SYSTEM_STORES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/cert.pem",
    "/etc/ssl/cert.pem",
)
_CA_BUNDLE_VARIABLES = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"]
_CA_BUNDLE_VARIABLES += ["NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"]


@dataclass(frozen=True)
class Launch:
    command: str
    """For `sh -c`, with the prompt on standard input."""
    variables: Mapping[str, str]
    files: Mapping[str, str]
    """Text to write first, by path from the sandbox's home."""


def wrap_with_bridge(
    env: SandboxEnvironment, command: str, directory: Path, hosts: list[HostRule]
) -> tuple[Launch, list[Mount]]:
    """Wrap `command` with the gateway in `directory` as its proxy, and `purrallel-tool`."""
    python = f"{shlex.quote(env.python)} -I -S"
    tool = directory.with_name(f"{directory.name}-tool")
    tool.write_text(f'#!/bin/sh\nexec {python} {_INSIDE}/tool.py "$@"\n')
    tool.chmod(0o755)

    shell_command = shlex.join(["/bin/sh", "-c", command])
    lines = [f"set -- {shell_command}", f'PATH={Path(TOOL_PROGRAM).parent}:"$PATH"']
    if env.terms.image:
        missing = "echo 'The image has no python3, so there is no way to the gateway.'"
        lines.append(f'command -v python3 > /dev/null || {{ {missing}; exec "$@"; }}')
    lines.append(f'exec {python} {_INSIDE}/bridge.py {_GATEWAY / SOCKET} {HOST} {PORT} -- "$@"')

    # `localhost` bypasses the proxy, unless the allow-list names it and so means the host's.
    investigation = env.terms.investigation if isinstance(env.terms, ResolvedSpec) else None
    named = {"localhost", "127.0.0.1"} if investigation else {rule.host for rule in hosts}
    direct = ",".join([HOST, *(host for host in ("localhost", "127.0.0.1") if host not in named)])
    proxies = {"HTTP_PROXY": URL, "HTTPS_PROXY": URL, "NO_PROXY": direct}
    variables = proxies | {name.lower(): url for name, url in proxies.items()}
    variables |= (
        {"PURRALLEL_TARGET": Address.parse(investigation.target).sandbox_url}
        if investigation
        else {}
    )
    mounts = [
        Mount(Path(inside.__file__).parent, _INSIDE),
        Mount(directory, _GATEWAY),
        Mount(tool, Path(TOOL_PROGRAM)),
    ]
    # Node, uv and requests do not read the system's store unless they are pointed at it.
    if hosts and (trusted := env.network.read_certificates(*_SYSTEM_STORES)):
        (bundle := directory.with_name(f"{directory.name}-trusted")).write_text(trusted)
        mounts.append(Mount(bundle, _CA_BUNDLE))
        variables |= {
            name: str(_CA_BUNDLE) for name in _CA_BUNDLE_VARIABLES if name not in env.variables
        }
    return Launch("\n".join(lines), variables | {"PURRALLEL_GATEWAY": URL}, {}), mounts
