"""Debian packages, unpacked into a directory without being installed."""

import os
import shutil
import subprocess


def unpack(directory, *packages, all_dependencies=False):
    """Unpack `packages`, and return their root directory. It has the dependencies that this machine
    lacks, or every one with `all_dependencies`."""
    apt, root = directory / "apt", directory / "root"
    for part in ("lists", "archives"):
        (apt / part / "partial").mkdir(parents=True, exist_ok=True)
    private = {"Dir::State::Lists": apt / "lists", "Dir::Cache": apt, "Debug::NoLocking": 1}
    private |= {"Dir::State::status": os.devnull} if all_dependencies else {}
    apt_get = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in private.items())]
    subprocess.run([*apt_get, "update"], check=True)
    download = ["install", "--download-only", "--reinstall", "--no-install-recommends"]
    subprocess.run([*apt_get, *download, *packages], check=True)
    for package in (apt / "archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    shutil.rmtree(apt)
    return root
