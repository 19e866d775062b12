"""A real Chromium: the one on PATH, or else one that is fetched into the cache, without root."""

import shutil
import subprocess
import sys
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

from playwright.async_api import async_playwright, expect

from purrallel.host import binaries
from purrallel.host.settings import Settings
from purrallel.support.files import lock_file
from tests.support.programs import debian

FOREIGN_HOST = "elsewhere.test"
"""A hostname that resolves to loopback, as after DNS rebinding. No other name resolves."""

TIMEOUT_MS = 60_000
expect.set_options(timeout=TIMEOUT_MS)

_PACKAGES = ("chromium", "fonts-inter", "fonts-dejavu-core")
_FLAGS = (
    f"--host-resolver-rules=MAP {FOREIGN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *("--no-proxy-server", "--disable-quic", "--disable-gpu"),
)


@asynccontextmanager
async def launch_browser():
    async with async_playwright() as playwright:
        instance = await playwright.chromium.launch(executable_path=find_chromium(), args=_FLAGS)
        try:
            yield instance
        finally:
            await instance.close()


async def visit(instance, url, **options):
    """Open `url` in a new browser context. The page's `faults` lists script and CSP errors."""
    context = await instance.new_context(**options)
    context.set_default_timeout(TIMEOUT_MS)
    page = await context.new_page()
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(error.message))
    page.on(
        "console", lambda message: "Policy" in message.text and page.faults.append(message.text)
    )
    page.first_answer = await page.goto(url)
    return page


@cache
def find_chromium():
    if installed := shutil.which("chromium") or shutil.which("google-chrome"):
        return installed
    directory = Settings().cache / "test-chromium"
    directory.parent.mkdir(parents=True, exist_ok=True)
    with lock_file(directory.with_suffix(".lock")):
        if not binaries.get_marker_path(directory).exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            # Ubuntu's package only installs a snap.
            on_debian = "ID=debian" in Path("/etc/os-release").read_text().split()
            (_install_from_debian if on_debian else _install_from_playwright)(directory)
            binaries.get_marker_path(directory).touch()
    return directory / "chromium"


def _install_from_debian(directory):
    root = debian.unpack(directory, *_PACKAGES)
    (directory / "fonts.conf").write_text(
        f"<fontconfig><dir>{root}/usr/share/fonts</dir><cachedir>{directory}/fonts</cachedir>"
        '<include ignore_missing="yes">/etc/fonts/conf.d</include></fontconfig>'
    )
    libraries = [*root.glob("**/lib/*-linux-gnu"), *root.glob("usr/lib/*-linux-gnu/pulseaudio")]
    (directory / "chromium").write_text(
        f"#!/bin/sh\nexport LD_LIBRARY_PATH='{':'.join(map(str, libraries))}'\n"
        f"export FONTCONFIG_FILE='{directory}/fonts.conf'\n"
        f"exec '{root}/usr/lib/chromium/chromium' \"$@\"\n"
    )
    (directory / "chromium").chmod(0o755)


def _install_from_playwright(directory):
    install = [sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]
    subprocess.run(["env", f"PLAYWRIGHT_BROWSERS_PATH={directory}", *install], check=True)
    (directory / "chromium").symlink_to(next(directory.glob("chromium-*/*/chrome")))
