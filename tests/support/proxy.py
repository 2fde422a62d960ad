"""A loopback proxy in front of a real server, through which a test makes the network misbehave."""

import json
import socket
import ssl
import struct
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import urllib3

DROP = "close the connection before the server sees the request"
DROP_REPLY = "let the server act, then close the connection"
RESET = "reset the connection before the server sees the request"
HALF_REPLY = "let the server act, then close the connection in the middle of its reply"
SILENCE = "answer a watch, and then never say another word"


class Request(NamedTuple):
    method: str
    path: str

    @property
    def is_write(self):
        return self.method != "GET" and "dryRun=" not in self.path

    @property
    def is_watch(self):
        return "watch=true" in self.path


class Refusal(NamedTuple):
    code: int
    retry_after: int | None = None


def plane_tls(plane):
    """The TLS settings of a server on loopback that the control plane's kubeconfigs trust."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*(plane.ca_file.with_name(f"loopback.{part}") for part in ("crt", "key")))
    return tls


class Proxy(ThreadingHTTPServer):
    """`interfere(request)` may block. It returns None, a Request to send instead, or a fault."""

    request_queue_size = 128

    def __init__(self, server):
        """The server has a `url` and a `ca_file`, which is None for plain HTTP. The proxy does the same."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"{'https' if server.ca_file else 'http'}://127.0.0.1:{self.server_port}"
        if server.ca_file:  # a kubeconfig's credentials are sent only over TLS
            own = plane_tls(server)
            self.socket = own.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.interfere = lambda request: None
        self.requests = []
        self.closed = threading.Event()
        self.connections = set()
        tls = {"ca_certs": str(server.ca_file)} if server.ca_file else {}
        self.upstream = urllib3.connection_from_url(server.url, maxsize=32, retries=False, **tls)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception):
        self.close()

    def close(self):
        if not self.closed.is_set():
            self.closed.set()
            self.shutdown()
            self.server_close()
            self.cut_connections()
            self.upstream.close()

    def cut_connections(self):
        for connection in list(self.connections):
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)  # below TLS, which another thread uses

    def handle_error(self, request, client_address):
        """Broken connections are the point."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def _relay(self):
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionError("the client died in the middle of its request")
        request = Request(self.command, self.path)
        self.server.requests.append(request)
        fault = self.server.interfere(request)
        if isinstance(fault, Refusal):
            status = {"kind": "Status", "code": fault.code, "message": f"the proxy says {fault.code}"}
            headers = {"Retry-After": fault.retry_after} if fault.retry_after else {}
            self._reply(fault.code, headers, [json.dumps(status).encode()])
        elif fault == SILENCE:
            self._reply(200, {}, iter(lambda: self.server.closed.wait() and b"", b""))
        elif fault == DROP:
            self.close_connection = True
        elif fault == RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            self.close_connection = True
        else:
            self.path = fault.path if isinstance(fault, Request) else self.path
            self._pass_on(body, fault)

    def _pass_on(self, body, fault):
        headers = {key: value for key, value in self.headers.items() if key.lower() != "host"}
        with self.server.upstream.urlopen(
            self.command, self.path, body or None, headers, preload_content=False
        ) as answer:
            if fault != DROP_REPLY:
                kept = {
                    key: answer.headers[key]
                    for key in ("Content-Type", "Retry-After", "WWW-Authenticate")
                    if key in answer.headers
                }
                chunks = answer.stream(65536)
                self._reply(answer.status, kept, _broken_off(chunks) if fault == HALF_REPLY else chunks)
            else:
                self.close_connection = True

    def _reply(self, code, headers, chunks):
        self.send_response(code)
        for key, value in {**headers, "Transfer-Encoding": "chunked"}.items():
            self.send_header(key, value)
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _relay

    def log_message(self, *arguments):
        pass


def _broken_off(chunks):
    first = next(chunks, b"")
    if half := first[: len(first) // 2]:
        yield half
    raise ConnectionError("the proxy breaks off")
