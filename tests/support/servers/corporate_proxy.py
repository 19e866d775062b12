"""A mandatory corporate proxy for HTTP and SOCKS5, which intercepts TLS with its own CA.

It connects only to the fake hostnames that it is given, each mapped to a loopback port.
"""

import base64
import contextlib
import select
import socket
import socketserver
import ssl
import threading
from urllib.parse import urlsplit

import trustme

PASSWORD = "proxy-password-91c4"
_LOGIN = base64.b64encode(f"me:{PASSWORD}".encode())


class CorporateProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, directory, **servers):
        """Each of `servers` is a URL on loopback, which is reached as `NAME.test`."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.ports = {f"{name}.test": urlsplit(url).port for name, url in servers.items()}
        self.proxied_hosts = []
        authority, self.certificate = trustme.CA(), directory / "company.pem"
        authority.cert_pem.write_to_path(self.certificate)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(*self.ports).configure_cert(self.tls)

    def variables(self, scheme="http"):
        url = f"{scheme}://me:{PASSWORD}@127.0.0.1:{self.server_address[1]}"
        names = ["HTTP_PROXY", "HTTPS_PROXY"] if scheme == "http" else ["ALL_PROXY"]
        return dict.fromkeys(names, url) | {"SSL_CERT_FILE": str(self.certificate)}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        with contextlib.suppress(OSError):
            is_socks = self.request.recv(1, socket.MSG_PEEK) == b"\x05"
            if destination := (self._handle_socks() if is_socks else self._handle_http()):
                self._forward(*destination)

    def _handle_socks(self):
        read = self.rfile.read
        read(read(2)[1])
        self.wfile.write(b"\x05\x02")
        read(read(2)[1])
        if read(read(1)[0]) != PASSWORD.encode():
            return None
        self.wfile.write(b"\x01\x00")
        host, port = read(read(5)[4]).decode(), int.from_bytes(read(2))
        self.wfile.write(b"\x05%c\x00\x01" % (0 if host in self.server.ports else 2) + bytes(6))
        return host, port, b""

    def _handle_http(self):
        lines = list(iter(lambda: self.rfile.readline().rstrip(b"\r\n"), b""))
        method, target, _ = lines[0].decode().split()
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        if not any(line.endswith(_LOGIN) for line in lines):
            return self._send_status(407, "Proxy-Authenticate: Basic realm=company\r\n")
        if url.hostname not in self.server.ports or (method == "CONNECT" and url.port != 443):
            return self._send_status(403)
        if method == "CONNECT":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            return url.hostname, 443, b""
        request_line = f"{method} {url._replace(scheme='', netloc='').geturl()} HTTP/1.1".encode()
        return url.hostname, 80, b"\r\n".join([request_line, *lines[1:], b"", b""])

    def _send_status(self, status, headers=""):
        head = f"HTTP/1.1 {status} No\r\n{headers}Connection: close\r\nContent-Length: 0\r\n\r\n"
        self.wfile.write(head.encode())

    def _forward(self, host, port, initial_data):
        if host not in self.server.ports:
            return
        self.server.proxied_hosts.append(host)
        client = self.request
        client = self.server.tls.wrap_socket(client, server_side=True) if port == 443 else client
        with client, socket.create_connection(("127.0.0.1", self.server.ports[host])) as upstream:
            upstream.sendall(initial_data)
            while True:
                for source in select.select([client, upstream], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    (upstream if source is client else client).sendall(data)
