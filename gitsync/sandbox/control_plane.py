"""Real etcd, kube-apiserver and kube-controller-manager on loopback, with a simulated node."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import ssl
import subprocess
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Self

import urllib3
from filelock import FileLock, Timeout

from gitsync.model.problems import Failure, Problem
from gitsync.sandbox import flags
from gitsync.sandbox.api import Api
from gitsync.sandbox.audit import POLICY, Audit
from gitsync.sandbox.credentials import CONTROLLERS_USER, MARKER_USER, Credentials, write_private
from gitsync.sandbox.node import SimulatedNode
from gitsync.sandbox.ports import LOOPBACK, start_on_free_port
from gitsync.sandbox.process import Process
from gitsync.sandbox.programs import find_program

ETCD = "etcd"
API_SERVER = "kube-apiserver"
CONTROLLER_MANAGER = "kube-controller-manager"
KUBECTL_SECONDS = 120


class ControlPlane:
    """An empty, throwaway cluster whose files are in `folder`. `url` and `api` are set by `start`."""

    url: str
    api: Api

    def __init__(
        self,
        folder: Path,
        *,
        controllers: bool = True,
        node: bool = True,
        audit: bool = True,
        server_flags: Sequence[str] = (),
    ) -> None:
        self.folder = folder.absolute()
        self._credentials = Credentials(self.folder)
        self.ca_file = self._credentials.ca_file
        self.kubeconfig = self.folder / "kubeconfig"
        self._has_controllers = controllers
        self._has_node = node
        self._has_audit = audit
        self._server_flags = server_flags
        self._audit_policy = self.folder / "audit-policy.json"
        self._audit_log = self.folder / "audit.log"
        self._etcd_data = self.folder / "etcd"
        self._folder_lock = FileLock(self.folder / "lock", blocking=False, thread_local=False)
        self._processes: dict[str, Process] = {}
        self._clients: list[Api] = []
        self._node: SimulatedNode | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        if self._folder_lock.is_locked:
            return
        names = [ETCD, API_SERVER, "kubectl", *([CONTROLLER_MANAGER] if self._has_controllers else [])]
        self._programs = {name: find_program(name) for name in names}
        try:
            self._prepare_folder()
            start_on_free_port(self._start_etcd)
            start_on_free_port(self._start_first_api_server)
            if self._has_node:
                self._node = SimulatedNode(self.api)
                self._node.start()
            if self._has_controllers:
                self._start_controller_manager()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self._node:
            self._node.ask_to_stop()
        # The data is throwaway, so nothing is given time to shut down. It also ends the node's watches.
        for process in self._processes.values():
            process.kill()
        for process in self._processes.values():
            process.stop()
        if self._node:
            self._node.join()
            self._node = None
        while self._clients:
            self._clients.pop().close()
        if self._folder_lock.is_locked:
            shutil.rmtree(self._etcd_data, ignore_errors=True)
            self._folder_lock.release()

    def stop_api_server(self) -> None:
        self._processes[API_SERVER].stop()

    def start_api_server(self) -> None:
        """Starts the API server again, on the same port and with the same data."""
        if not self._processes[API_SERVER].is_running:
            self._launch_api_server()

    @property
    def audit(self) -> Audit:
        if not self._has_audit:
            raise Failure(Problem("this control plane keeps no audit log", fix="create it with audit=True"))
        return Audit(self._audit_log, self._send_audit_marker)

    def kubeconfig_for(self, user: str, *, token: str | None = None, server: str | None = None) -> Path:
        if token is None and user not in self._credentials.tokens:
            fix = "use admin, gitsync or limited, or pass a token"
            raise Failure(Problem(f"the sandbox has no user {user!r}", fix=fix))
        token = self._credentials.tokens[user] if token is None else token
        text = self._credentials.kubeconfig_text(user, token, server or self.url)
        path = self.folder / f"kubeconfig-{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        write_private(path, text)
        return path

    def client_certificate(self, user: str, lifetime_seconds: float) -> tuple[str, str]:
        """Returns a certificate and its key, as PEM, for a user in `system:masters`."""
        lifetime = timedelta(seconds=lifetime_seconds)
        return self._credentials.client_authority.issue_for_user(user, "system:masters", lifetime)

    def kubectl(
        self, *args: str | Path, stdin: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Runs kubectl as `admin`. With `check`, a non-zero exit raises Failure with what kubectl said."""
        shown = " ".join(["kubectl", *map(str, args)])
        try:
            result = subprocess.run(
                [self._programs["kubectl"], *args],
                input=stdin or "",
                env={**self._environment(), "KUBECONFIG": str(self.kubeconfig)},
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=KUBECTL_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise Failure(Problem(f"`{shown}` did not end within {KUBECTL_SECONDS} s")) from None
        if check and result.returncode != 0:
            message = f"`{shown}` ended with status {result.returncode}: {result.stderr.strip()}"
            raise Failure(Problem(message))
        return result

    def _prepare_folder(self) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.chmod(0o700)
            self._folder_lock.acquire()
            shutil.rmtree(self._etcd_data, ignore_errors=True)
            self._credentials.write()
            if self._has_audit:
                write_private(self._audit_policy, json.dumps(POLICY))
                write_private(self._audit_log, "")
        except Timeout:
            message = f"another control plane is running in {self.folder}"
            raise Failure(Problem(message, fix="stop it, or choose another folder")) from None
        except OSError as error:
            message = f"cannot keep the control plane's files in {self.folder}: {error}"
            raise Failure(Problem(message, fix="choose a folder that you can write to")) from None

    def _environment(self) -> dict[str, str]:
        # Not the user's environment: proxies, ETCD_* settings and a kuberc would change what the programs do.
        # At Go's default, collecting garbage takes much of the processor that they share with gitsync.
        return {"HOME": str(self.folder), "PATH": os.environ.get("PATH", os.defpath), "GOGC": "300"}

    def _launch(self, name: str, arguments: list[str], is_ready: Callable[[], bool]) -> None:
        command = [str(self._programs[name]), *arguments]
        process = Process(name, command, log=self.folder / f"{name}.log", env=self._environment())
        self._processes[name] = process
        process.start()
        process.wait_until(is_ready)

    def _client_for(self, user: str) -> Api:
        self._clients.append(Api(self.url, self.ca_file, self._credentials.tokens[user]))
        return self._clients[-1]

    def _start_etcd(self, port: int) -> None:
        self._etcd_port = port
        tls = ssl.create_default_context(cafile=self.ca_file)
        tls.load_cert_chain(self._credentials.certificate_file, self._credentials.key_file)
        with urllib3.HTTPSConnectionPool(LOOPBACK, port, ssl_context=tls, retries=False, timeout=2) as pool:

            def is_healthy() -> bool:
                try:
                    return pool.request("GET", "/health").status == 200
                except urllib3.exceptions.HTTPError:
                    return False

            self._launch(ETCD, flags.etcd_flags(self._credentials, self._etcd_data, port), is_healthy)

    def _start_first_api_server(self, port: int) -> None:
        self._port = port
        self.url = f"https://{LOOPBACK}:{port}"
        self.api = self._client_for("admin")
        self._marker_api = self._client_for(MARKER_USER)
        self.kubeconfig_for("admin").replace(self.kubeconfig)
        self._launch_api_server()

    def _launch_api_server(self) -> None:
        arguments = flags.api_server_flags(
            self._credentials, self._port, self._etcd_port, controllers=self._has_controllers
        )
        if self._has_audit:
            arguments += flags.audit_flags(self._audit_policy, self._audit_log)
        ready_paths = ("/readyz", "/api/v1/namespaces/default/services/kubernetes")
        self._launch(
            API_SERVER, [*arguments, *self._server_flags], lambda: all(map(self.api.has, ready_paths))
        )

    def _start_controller_manager(self) -> None:
        kubeconfig = self.kubeconfig_for(CONTROLLERS_USER)
        arguments = flags.controller_manager_flags(self._credentials, kubeconfig, self.folder)
        default_account = "/api/v1/namespaces/default/serviceaccounts/default"
        self._launch(CONTROLLER_MANAGER, arguments, lambda: self.api.has(default_account))

    def _send_audit_marker(self, path: str) -> bool:
        if not self._processes[API_SERVER].is_running:
            return False
        self._marker_api.request("GET", path)
        return True
