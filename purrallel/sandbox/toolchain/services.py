"""The goal's `services`, which each sandbox starts for itself, on its own loopback."""

import base64
import re
import shlex
from pathlib import Path
from urllib.parse import urlsplit

from purrallel.host import binaries
from purrallel.host.settings import Settings
from purrallel.sandbox import inside
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.spec import Mount
from purrallel.sandbox.toolchain.discovery import Toolchain
from purrallel.sandbox.workspace.workspace import Additions

_STARTER = Path("/purrallel/services.py")
_ADDRESS = re.compile(r"""(?:postgres(?:ql)?(?:\+\w+)?|redis)://[^\s"']*""")
_DEFAULT_ADDRESSES = {
    "postgres": ("DATABASE_URL", "postgresql://postgres@127.0.0.1:5432/postgres"),
    "redis": ("REDIS_URL", "redis://127.0.0.1:6379"),
}


def get_service_additions(env: SandboxEnvironment) -> Additions:
    if not (requested := env.terms.services):
        return Additions()
    copied = (
        base64.b64decode(content).decode(errors="replace") for content in env.extras.files.values()
    )
    settings = "\n".join([*map("=".join, env.variables.items()), *copied])
    addresses = list(filter(_is_local, _ADDRESS.findall(settings)))

    variables = {"PURRALLEL_SERVICE_ADDRESSES": " ".join(addresses)}
    defaults = {"PGHOST": "127.0.0.1", "PGUSER": "postgres"} if "postgres" in requested else {}
    for name, (variable, address) in _DEFAULT_ADDRESSES.items():
        if name in requested and not any(url.startswith(name) for url in addresses):
            defaults[variable] = address
    variables |= {name: value for name, value in defaults.items() if name not in settings}

    # Where the machine has no Postgres, the one that the stack runs on will do.
    fallback = binaries.get_program_path(Settings.read(), "initdb")
    if "postgres" in requested and isinstance(env.toolchain, Toolchain):
        env.toolchain.add_program(fallback)
        variables["PURRALLEL_SPARE_POSTGRES"] = str(fallback.parent)
    return Additions(
        mounts=(Mount(Path(inside.__file__).with_name("services.py"), _STARTER),),
        variables=variables,
        setup_commands=(shlex.join([env.python, "-I", "-S", str(_STARTER), *requested]),),
    )


def _is_local(address: str) -> bool:
    try:
        url = urlsplit(address)
        return url.hostname in (None, "localhost", "127.0.0.1", "::1") and url.port != 0
    except ValueError:
        return False
