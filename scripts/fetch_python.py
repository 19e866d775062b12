"""`fetch_python.py VERSION PREFIX`: install Python from conda-forge. It runs on 3.8 and later."""

import asyncio
import os
import sys

import rattler


async def install_python(version: str, prefix: str) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [f"python={version}", "python-gil"],
        gateway=rattler.Gateway(cache_dir="index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir="packages", show_progress=False)


asyncio.run(install_python(*sys.argv[1:]))
os._exit(0)  # py-rattler can crash as the interpreter exits.
