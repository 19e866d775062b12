"""A real podman with its state in a temporary directory, and a small image built for it."""

import atexit
import functools
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from purrallel.host.settings import Settings
from purrallel.sandbox.workspace.scratch import remove_tree

# Not crun, which does not support machines that mix both versions of cgroups.
PINNED_VERSIONS = ("podman==5.8.2", "runc==1.4.1", "conmon==2.2.1")
_FETCH = """
import os, pathlib, sys
from purrallel.workers.stack.provision import install
install(sys.argv[2:], pathlib.Path(sys.argv[1]))
os._exit(0)
"""
_PROGRAMS = "cat env head id ls mkdir nproc setsid sleep touch yes"
_EXCLUDED = re.compile(r"site-packages|test|idlelib|ensurepip|tkinter|config-.*|.*\.opt-\d\.pyc")


@dataclass(frozen=True)
class Podman:
    program: Path
    """A script that runs podman on its own settings, whoever calls it."""

    @classmethod
    def create(cls, directory):
        tools = Settings().cache / "-".join(PINNED_VERSIONS).replace("==", "-")
        subprocess.run([sys.executable, "-c", _FETCH, tools, *PINNED_VERSIONS], check=True)

        (directory / "containers.conf").write_text(
            f'[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\n'
            f'lock_type = "file"\ntmp_dir = "{directory}/tmp"\nconmon_path = '
            f'["{tools}/bin/conmon"]\n'
            f'helper_binaries_dir = ["{tools}/bin", "{tools}/lib/podman"]\n'
            f'[engine.runtimes]\nrunc = ["{tools}/bin/runc"]\n'
            f'[network]\nnetwork_config_dir = "{directory}/networks"\n'
            "[containers]\ndefault_ulimits = []\n"
            'env = ["https_proxy=from-the-engine"]\n'
        )
        (directory / "storage.conf").write_text(
            f'[storage]\ndriver = "overlay"\ngraphroot = "{directory}/images"\n'
            f'rootless_storage_path = "{directory}/images"\nrunroot = "{directory}/run"\n'
            '[storage.options.overlay]\nskip_mount_home = "true"\n'
        )
        (policy := directory / ".config/containers/policy.json").parent.mkdir(parents=True)
        policy.write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
        (program := directory / "podman").write_text(
            f"#!/bin/sh\nexport HOME='{directory}' CONTAINERS_CONF='{directory}/containers.conf'\n"
            f"export CONTAINERS_STORAGE_CONF='{directory}/storage.conf'\n"
            f"exec '{tools}/bin/podman' \"$@\"\n"
        )
        program.chmod(0o755)
        return cls(program)

    def __call__(self, *arguments):
        process = subprocess.run([self.program, *arguments], capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    def containers(self):
        return self("ps", "--all", "--quiet").split()

    def build_image(self):
        """Build an image with sh, a few tools and python3 from host files, and return its name."""
        _pack(archive := self.program.with_name("image.tar"))
        changes = ["ENV PATH=/opt/image/bin", "ENV FROM_THE_IMAGE=yes", "VOLUME /data"]
        self("import", *(f"--change={change}" for change in changes), archive, "localhost/small")
        return self("image", "inspect", "--format={{index .RepoDigests 0}}", "localhost/small")


@functools.cache
def get_shared_podman():
    """The one podman of this test run, and the name of its image."""
    directory = Path(tempfile.mkdtemp(prefix="podman-"))  # Short: its sockets go in here.
    atexit.register(remove_tree, directory)
    podman = Podman.create(directory)
    atexit.register(podman, "rm", "--all", "--force")
    return podman, podman.build_image()


def _pack(archive):
    python, library = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib"))
    programs = {f"/opt/image/bin/{name}": shutil.which(name) for name in _PROGRAMS.split()}
    programs |= {"/bin/sh": "/bin/sh", "/opt/image/bin/sh": "/bin/sh", str(python): python}
    programs["/opt/image/bin/only-in-the-image"] = shutil.which("true")
    linked = [*programs.values(), *library.glob("lib-dynload/*.so")]
    ldd_output = subprocess.run(["ldd", *linked], capture_output=True, text=True).stdout
    libraries = {path: path for path in re.findall(r"(/\S+) \(0x", ldd_output)}

    def filter_entry(entry):
        return None if _EXCLUDED.fullmatch(Path(entry.name).name) else entry

    with tarfile.open(archive, "w", dereference=True) as tar:
        for name, source in (programs | libraries).items():
            tar.add(source, name)
        tar.add("/etc/ld.so.cache")
        tar.add(library, filter=filter_entry)
        link, data = tarfile.TarInfo("opt/image/bin/python3"), tarfile.TarInfo("data")
        link.type, link.linkname = tarfile.SYMTYPE, str(python)
        data.type, data.mode = tarfile.DIRTYPE, 0o777
        tar.addfile(link)
        tar.addfile(data)
