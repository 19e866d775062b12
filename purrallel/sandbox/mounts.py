"""Host setup for any sandbox: fresh directories, and safe mount points."""

from pathlib import Path

from purrallel.ecosystems.registry import list_toolchains
from purrallel.sandbox.spec import Access, Mount, SandboxSpec
from purrallel.sandbox.toolchain.programs import SYSTEM_DIRECTORIES

# Not all of /etc: when root starts the sandbox, root's files are readable from inside.
_SETTINGS = """
    alternatives ca-certificates crypto-policies debian_version fonts ld.so.cache ld.so.conf
    ld.so.conf.d localtime magic mime.types os-release pki/ca-trust pki/tls/cert.pem pki/tls/certs
    protocols python3* services ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo timezone
""".split()  # noqa: SIM905
_SETTINGS += [glob for toolchain in list_toolchains() for glob in toolchain.system_settings]


def list_system_mounts() -> tuple[list[Mount], dict[Path, str]]:
    """Return the mounts and the symlinks of the host's system that a sandbox with no image has."""
    links = {path: str(path.readlink()) for path in SYSTEM_DIRECTORIES if path.is_symlink()}
    paths = [*(path for name in _SETTINGS for path in Path("/etc").glob(name)), *SYSTEM_DIRECTORIES]
    return [Mount(path, path) for path in paths if path not in links and path.exists()], links


def create_fresh_mounts(sandbox_spec: SandboxSpec, uid: int = 1000, gid: int = 1000) -> list[Mount]:
    mounts = []
    writable = {
        "tmp": "/tmp",
        "var-tmp": "/var/tmp",
        "shm": "/dev/shm",
        "home": str(sandbox_spec.home),
    }
    for name, target in writable.items():
        (sandbox_spec.directory / name).mkdir()
        mounts.append(Mount(sandbox_spec.directory / name, Path(target), Access.WRITE))

    for name, text in sandbox_spec.home_files.items():
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise ValueError(f"{name} is not a path inside the home")
        (path := sandbox_spec.directory / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")

    files = {
        "passwd": f"agent:x:{uid}:{gid}::{sandbox_spec.home}:/bin/sh\n"
        "nobody:x:65534:65534::/:/bin/false\n",
        "group": f"agent:x:{gid}:\nnogroup:x:65534:\n",
        "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    }
    for name, text in files.items():
        (sandbox_spec.directory / name).write_text(text)
        mounts.append(Mount(sandbox_spec.directory / name, Path("/etc", name)))
    return mounts


def clear_mount_path(mount: Mount, mounts: list[Mount]) -> None:
    """Remove links and files along a mount point's path: a candidate could add a link there."""
    for outer in mounts:
        if outer.access is Access.WRITE and str(mount.target).startswith(f"{outer.target}/"):
            path, last = outer.source, outer.source / mount.target.relative_to(outer.target)
            for part in mount.target.relative_to(outer.target).parts:
                path /= part
                if path.is_symlink() or (
                    path.is_file() and not (mount.masks_file and path == last)
                ):
                    path.unlink()
