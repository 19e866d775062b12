"""The real agents' command lines, at pinned versions, installed once into the cache."""

import os
import shutil
import subprocess
from pathlib import Path

from purrallel.host import binaries
from purrallel.host.settings import Settings
from purrallel.support.files import lock_file
from tests.support.programs import toolchains
from tests.support.servers.model_calls import KEY

PINNED_VERSIONS = {
    "claude": ("@anthropic-ai/claude-code", "2.1.361"),
    "codex": ("@openai/codex", "0.182.0"),
    "gemini": ("@google/gemini-cli", "0.72.0"),
    "opencode": ("opencode-ai", "1.19.6"),
}


def install_agent_cli(name) -> Path:
    """Return a directory for PATH with the agent's executable and the Node that it runs on."""
    package, version = PINNED_VERSIONS[name]
    directory = Settings().cache / "agent-clis" / f"{name}-{version}"
    programs = directory / "node_modules/.bin"
    directory.parent.mkdir(parents=True, exist_ok=True)

    with lock_file(directory.with_name(f"{name}.lock")):
        if not (binaries.get_marker_path(directory).exists() and (programs / "node").exists()):
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            node = toolchains.install_node() / "node"
            options = ["--prefix", directory, "--no-package-lock", "--no-audit", "--no-fund"]
            path = f"{node.parent}{os.pathsep}{os.environ['PATH']}"
            _run(["npm", "install", *options, f"{package}@{version}"], PATH=path)
            (programs / "node").symlink_to(node)
            binaries.get_marker_path(directory).touch()
    return programs


def _run(command, **variables):
    process = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=900
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def get_provider_env(provider):
    """The variables that send every agent to a scripted provider, with a dummy key."""
    keys = dict.fromkeys(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"], KEY)
    addresses = dict.fromkeys(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"], provider.url)
    return keys | addresses | {"OPENAI_BASE_URL": f"{provider.url}/v1"}
