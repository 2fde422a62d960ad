"""Forward proxies on loopback. Whatever host they are asked for, they connect only to one local port."""

import base64
import ipaddress
import select
import socket
import socketserver
import ssl
import threading
from typing import NamedTuple
from urllib.parse import urlsplit


class Passage(NamedTuple):
    method: str  # CONNECT, SOCKS5, or that of a plain request
    target: str
    login: str | None


class ForwardProxy(socketserver.ThreadingTCPServer):
    """Speaks HTTP and SOCKS5 on one port, or with `tls` HTTP inside TLS."""

    daemon_threads = True

    def __init__(self, upstream_port, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream_port = upstream_port
        self.tls = tls
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.passages = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client may hang up at any time."""


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        with self.request, socket.create_connection(("127.0.0.1", self.server.upstream_port)) as upstream:
            first = self._read(1)
            upstream.sendall(self._socks() if first == b"\x05" else self._http(first))
            other = {self.request: upstream, upstream: self.request}
            while True:
                is_buffered = isinstance(self.request, ssl.SSLSocket) and self.request.pending()
                for source in [self.request] if is_buffered else select.select(other, [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    other[source].sendall(data)

    def _read(self, count):
        data = b""
        while len(data) < count:
            if not (more := self.request.recv(count - len(data))):
                raise ConnectionError
            data += more
        return data

    def _counted(self):
        return self._read(self._read(1)[0])

    def _socks(self):
        login = None
        if 2 in self._counted():  # the method of a user name and a password
            self.request.sendall(b"\x05\x02")
            self._read(1)
            login = f"{self._counted().decode()}:{self._counted().decode()}"
            self.request.sendall(b"\x01\x00")
        else:
            self.request.sendall(b"\x05\x00")
        form = self._read(4)[3]
        host = self._counted().decode() if form == 3 else ipaddress.ip_address(self._read(4 * form))
        self.server.passages.append(Passage("SOCKS5", f"{host}:{int.from_bytes(self._read(2))}", login))
        self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
        return b""

    def _http(self, head):
        """Returns what to pass on."""
        while not head.endswith(b"\r\n\r\n"):
            head += self._read(1)
        start, *lines = head.decode("latin-1").split("\r\n")[:-2]
        method, target, version = start.split()
        logins = [line for line in lines if line.lower().startswith("proxy-authorization:")]
        login = base64.b64decode(logins[0].split()[-1]).decode() if logins else None
        if method == "CONNECT":
            self.server.passages.append(Passage(method, target, login))
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            return b""
        url = urlsplit(target)
        self.server.passages.append(Passage(method, url.netloc, login))
        kept = [line for line in lines if line not in logins]
        path = url._replace(scheme="", netloc="").geturl()
        return "\r\n".join([f"{method} {path} {version}", *kept, "", ""]).encode("latin-1")
