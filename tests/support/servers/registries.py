"""Registries for Python, npm, Cargo and Go, on loopback, with one library in each.

Version 1 of `rates` has a rate of 10. So has version 2, and version 3 has another.
"""

import base64
import hashlib
import importlib.metadata
import io
import json
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

RATES = {"1.0.0": 10, "1.2.0": 10, "1.3.0": 13}
PASSWORD = "registry-password-4f9d"
_RUNNER = ("pytest", "pluggy", "iniconfig", "packaging", "pygments")


class Registries:
    def __init__(self, directory):
        self.folder, self.requests = directory, []
        handler = partial(_Handler, self.requests, directory=directory)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.authenticated_url = self.url.replace("://", f"://user:{PASSWORD}@")
        for publish in (
            self._publish_python,
            self._publish_npm,
            self._publish_cargo,
            self._publish_go,
        ):
            publish()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,)).start()
        return self

    def __exit__(self, *_error):
        self._server.shutdown()
        self._server.server_close()

    def _put(self, path, data):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_bytes(data if isinstance(data, bytes) else data.encode())

    def _publish_python(self):
        for version, rate in RATES.items():
            dist_info = f"rates-{version}.dist-info"
            files = {
                "rates.py": f"RATE = {rate}\n",
                f"{dist_info}/METADATA": f"Metadata-Version: 2.1\nName: rates\nVersion: "
                f"{version}\n",
                f"{dist_info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: "
                "py3-none-any\n",
            }
            self._publish_wheel("rates", version, files)
        for name in _RUNNER:
            distribution = importlib.metadata.distribution(name)
            included = (f for f in distribution.files if f.suffix != ".pyc" and ".." not in f.parts)
            files = {
                str(f): f.read_binary() for f in included if f.name not in ("RECORD", "INSTALLER")
            }
            self._publish_wheel(name, distribution.version, files)

    def _publish_wheel(self, name, version, files):
        record = f"{name}-{version}.dist-info/RECORD"
        data = _build_zip(files | {record: "".join(f"{path},,\n" for path in [*files, record])})
        self._put(f"python/{name}/{name}-{version}-py3-none-any.whl", data)

    def _publish_npm(self):
        versions = {}
        for version, rate in RATES.items():
            metadata = {"name": "rates", "version": version}
            files = {"package.json": json.dumps(metadata), "index.js": f"exports.rate = {rate};"}
            self._put(path := f"npm/rates-{version}.tgz", data := _build_tarball("package", files))
            integrity = f"sha512-{base64.b64encode(hashlib.sha512(data).digest()).decode()}"
            versions[version] = metadata | {
                "dist": {"tarball": f"{self.url}/{path}", "integrity": integrity}
            }
        index = {"name": "rates", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        index["time"] = dict.fromkeys(RATES, "2020-01-01T00:00:00Z")
        self._put("npm/rates", json.dumps(index))

    def _publish_cargo(self):
        lines = []
        for version, rate in RATES.items():
            manifest = f'[package]\nname = "rates"\nversion = "{version}"\n'
            files = {"Cargo.toml": manifest, "src/lib.rs": f"pub const RATE: u32 = {rate};"}
            self._put(
                f"crates/rates/{version}/download",
                data := _build_tarball(f"rates-{version}", files),
            )
            metadata = {"name": "rates", "vers": version, "deps": [], "features": {}}
            lines.append(json.dumps(metadata | {"cksum": hashlib.sha256(data).hexdigest()}))
        self._put("cargo/ra/te/rates", "\n".join(lines))
        self._put("cargo/config.json", json.dumps({"dl": f"{self.url}/crates"}))

    def _publish_go(self):
        """Publish a `file://` module proxy, since Go bypasses HTTP proxies for loopback."""
        module = "module rates.test/rates\n"
        for version, rate in RATES.items():
            prefix, path = f"rates.test/rates@v{version}", f"go/rates.test/rates/@v/v{version}"
            files = {
                f"{prefix}/go.mod": module,
                f"{prefix}/a.go": f"package rates\nconst Rate = {rate}",
            }
            self._put(f"{path}.zip", _build_zip(files))
            self._put(f"{path}.mod", module)
            self._put(f"{path}.info", json.dumps({"Version": f"v{version}"}))


class _Handler(SimpleHTTPRequestHandler):
    def __init__(self, requests, *arguments, **options):
        self._requests = requests
        super().__init__(*arguments, **options)

    def log_request(self, *_code):
        self._requests.append((self.path, self.headers.get("Authorization")))

    def log_error(self, *_message):
        pass


def _build_zip(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return data.getvalue()


def _build_tarball(prefix, files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"{prefix}/{path}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()
