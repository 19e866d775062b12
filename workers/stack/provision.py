"""Fetching the pinned programs from conda-forge.

This is a process of its own, and ends abruptly, because py-rattler can crash as Python exits.
"""

import asyncio
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import rattler

from purrallel.host import binaries
from purrallel.host.settings import Settings
from purrallel.support.files import lock_file
from purrallel.support.text import to_one_line


def install(specs: Sequence[str], prefix: Path) -> None:
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with lock_file(prefix.with_name("tools.lock")):
        if not binaries.get_marker_path(prefix).exists():
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(_install(specs, prefix))
            binaries.get_marker_path(prefix).touch()


async def _install(specs: Sequence[str], prefix: Path) -> None:
    downloads = prefix.with_name("downloads")
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


def main() -> None:
    on_linux = sys.platform.startswith("linux")
    specs = [spec for spec in binaries.PINNED if on_linux or not spec.startswith("bubblewrap")]
    try:
        install(specs, binaries.get_prefix(Settings.read()))
    except Exception as error:
        print(
            f"Could not fetch {', '.join(specs)} from conda-forge: "
            f"{to_one_line(str(error), 400)}. Check the network and HTTPS_PROXY, and try again.",
            flush=True,
        )
        os._exit(1)
    os._exit(0)
