"""Runs kubectl and gitsync with one kubeconfig against a server on loopback that records what arrives."""

import base64
import ipaddress
import json
import os
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from gitsync.cluster.connection import Connection
from gitsync.model.problems import Failure
from gitsync.sandbox.programs import ensure_programs
from tests.support.forward_proxies import ForwardProxy

REFUSED = "refused"


class Certificate:
    def __init__(self, name, issuer=None, *, hosts=(), is_ca=False):
        self.name, self.private = (
            x509.Name.from_rfc4514_string(f"CN={name}"),
            ec.generate_private_key(ec.SECP256R1()),
        )
        issuer, now = issuer or self, datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer.name,
            self.name,
            self.private.public_key(),
            x509.random_serial_number(),
            now - timedelta(hours=1),
            now + timedelta(days=1),
        ).add_extension(x509.BasicConstraints(is_ca, None), critical=True)
        if hosts:
            names = [
                x509.DNSName(h) if h[0].isalpha() else x509.IPAddress(ipaddress.ip_address(h)) for h in hosts
            ]
            builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
        self.pem = builder.sign(issuer.private, hashes.SHA256()).public_bytes(Encoding.PEM).decode()
        self.key = self.private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()


def id_token(subject, seconds):
    claims = {"sub": subject, "exp": int(datetime.now(UTC).timestamp()) + seconds}
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"


class RecordingServer(ThreadingHTTPServer):
    """Answers /version as an API server. Below /issuer it is an OIDC issuer that takes each token once."""

    def __init__(self, arrivals, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.arrivals = arrivals
        self.id_token = id_token("renewed", 3600)
        self.refresh_token = "refresh-0"
        self.login_in_form = False
        self.exchanges = []
        self.on_exchange = lambda: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that distrusts the certificate hangs up."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        if path == "/issuer/.well-known/openid-configuration":
            return self._reply(200, {"token_endpoint": f"{self.server.url}/issuer/token"})
        peer = self.connection.getpeercert() if isinstance(self.connection, ssl.SSLSocket) else None
        acting = [(unquote(k).lower(), v) for k, v in self.headers.items() if k.lower().startswith("imperso")]
        arrival = {
            "path": path,
            "host": self.headers["Host"].lower(),
            "authorization": self.headers["Authorization"],
            "certificate": peer["subject"][0][0][1] if peer else None,
            "sni": getattr(self.connection, "sni", None),
            "impersonation": sorted(acting),
            "proxy login at the server": self.headers["Proxy-Authorization"],
        }
        self.server.arrivals.append(arrival)
        return self._reply(200, {"major": "1", "minor": "34", "gitVersion": "v1.34.0"})

    def do_POST(self):
        server = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        server.exchanges.append((self.headers["Authorization"], form))
        server.on_exchange()
        if server.login_in_form and "client_id" not in form:
            return self._reply(401, {"error": "invalid_client"})
        if form["refresh_token"] != server.refresh_token:
            return self._reply(400, {"error": "invalid_grant", "error_description": form["refresh_token"]})
        server.refresh_token = f"refresh-{int(server.refresh_token.partition('-')[2]) + 1}"
        tokens = {"access_token": "unused", "refresh_token": server.refresh_token}
        return self._reply(200, tokens | ({"id_token": server.id_token} if server.id_token else {}))

    def _reply(self, status, body):
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class Bench(ExitStack):
    """The servers and proxies. Names under .test are only ever given to the proxies."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.root = Certificate("root", is_ca=True)
        self.authority = Certificate("intermediate", self.root, is_ca=True)
        hosts = "127.0.0.1", "0.0.0.0", "localhost", "api.test", "other.test"
        self.served = Certificate("server", self.authority, hosts=hosts)
        self.client = Certificate("alice", self.root)
        self.ca_file = self.write("ca.crt", self.root.pem)
        self._arrivals = []
        self.server = self.enter_context(RecordingServer(self._arrivals, self.tls()))
        self.plain = self.enter_context(RecordingServer(self._arrivals))
        self.proxy = self.enter_context(ForwardProxy(self.server.server_port))
        self.tls_proxy = self.enter_context(ForwardProxy(self.server.server_port, self.tls()))
        self.plain_proxy = self.enter_context(ForwardProxy(self.plain.server_port))
        closed = self.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        self.closed = f"127.0.0.1:{closed.getsockname()[1]}"
        self.patch = self.enter_context(pytest.MonkeyPatch.context())
        for name in [name for name in os.environ if name.upper().endswith("_PROXY") or "KUBE" in name]:
            self.patch.delenv(name)
        self.patch.setenv(
            "KUBERNETES_MASTER", f"http://{self.closed}"
        )  # in place of kubectl's default server
        self.patch.chdir(folder)
        self.last_refusal = ""

    def tls(self):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.write("server.pem", self.served.pem + self.authority.pem + self.served.key))
        tls.load_verify_locations(cadata=self.root.pem)
        tls.verify_mode = ssl.CERT_OPTIONAL
        tls.sni_callback = lambda connection, name, _: setattr(connection, "sni", name and name.lower())
        return tls

    def write(self, name, content):
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        return path

    def config(self, user=None, cluster=None, context=None, name="main"):
        """A whole kubeconfig. `cluster` and `context` add to the usual fields."""
        cluster = {"server": self.server.url, "certificate-authority": str(self.ca_file)} | (cluster or {})
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name} | (context or {})}],
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": "usual"} if user is None else user}],
        }

    def use(self, *configs):
        paths = [self.write(f"{number}/config", config) for number, config in enumerate(configs)]
        self.patch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))
        return paths[-1]

    def kubectl(self):
        command = [ensure_programs() / "kubectl", "version", "--request-timeout=20s"]
        environment = os.environ | {"HOME": str(self.folder)}
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=environment)
        return self._outcome(b"Server Version" in done.stdout)

    def gitsync(self):
        self.last_refusal = ""
        try:
            with closing(Connection.open()) as connection:
                connection.send("GET", "/version")
        except Failure as failure:
            self.last_refusal = str(failure)
            return self._outcome(False)
        return self._outcome(True)

    def _outcome(self, has_succeeded):
        proxies = self.proxy, self.tls_proxy, self.plain_proxy
        passages = [passage for proxy in proxies for passage in proxy.passages]
        arrivals = self._arrivals.copy()
        for record in (self._arrivals, *(proxy.passages for proxy in proxies)):
            record.clear()
        assert bool(arrivals) == has_succeeded
        return arrivals[0] | {"proxy": passages[0] if passages else None} if has_succeeded else REFUSED
