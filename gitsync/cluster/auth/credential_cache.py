"""Keeps one user's credential current, with one fetch at a time for all threads."""

from __future__ import annotations

import logging
import math
import threading
import time
from dataclasses import replace

from gitsync.cluster.auth.credential_sources import CredentialSource
from gitsync.cluster.auth.credentials import Credential, NoCredential
from gitsync.cluster.auth.exec_plugin import TIMEOUT_ON_A_TERMINAL
from gitsync.model.problems import Problem
from gitsync.model.redact import REDACTOR
from gitsync.runtime.cancellation import backoff

_SECONDS_BETWEEN_READS = 60.0
_SECONDS_TO_RENEW_EARLY = 60.0
_SHORTEST_USE = 1.0  # even of one that has expired by our clock, which may be wrong
_FIRST_RETRY, _LONGEST_RETRY = 0.25, 10.0
_LONGEST_FETCH = TIMEOUT_ON_A_TERMINAL + 5  # a plugin ends sooner; a file system or a provider may not
_SLOW = Problem("the kubeconfig's credential has not arrived yet", "try kubectl to see why", transient=True)

log = logging.getLogger(__name__)


def renewal_delay(credential: Credential) -> float:
    """The seconds after which to fetch the next one."""
    if credential.may_change:
        return _SECONDS_BETWEEN_READS
    return max(_SHORTEST_USE, credential.lifetime / 2, credential.lifetime - _SECONDS_TO_RENEW_EARLY)


class CredentialCache:
    """Renews in the background, so a slow or failing source harms nothing until the credential expires."""

    def __init__(self, source: CredentialSource, server: str) -> None:
        self._source = source
        self._server = server
        self._changed = threading.Condition()
        self._credential: Credential | None = None
        self._renew_at = self._expires_at = -math.inf  # by the wall clock, which runs while a laptop sleeps
        self._fetcher: threading.Thread | None = None
        self._next_attempt_at = -math.inf
        self._failures = 0
        self._problem = _SLOW

    def get(self, timeout: float | None = None) -> Credential:
        """Raises NoCredential where there is no valid one, so that no request goes out anonymously."""
        with self._changed:
            if time.time() >= self._renew_at and time.monotonic() >= self._next_attempt_at:
                self._next_attempt_at = time.monotonic() + _LONGEST_FETCH
                self._fetcher = threading.Thread(target=self._fetch, name="credentials", daemon=True)
                self._fetcher.start()
            if time.time() >= self._expires_at:
                self._credential = None
            self._changed.wait_for(lambda: self._credential or not self._fetcher, timeout or _LONGEST_FETCH)
            if self._credential is None:
                raise NoCredential(self._problem)
            return self._credential

    def discard(self, refused: Credential) -> None:
        """Makes the next `get` wait for a new one."""
        with self._changed:
            if self._credential is refused:
                self._renew_at = self._expires_at = -math.inf

    def _fetch(self) -> None:
        result: Credential | Problem
        try:
            result = self._source()
        except NoCredential as failure:
            result = failure.problems[0]
        except Exception as error:  # its text could quote a credential
            result = replace(_SLOW, message=f"cannot get the kubeconfig's credential: {type(error).__name__}")
        with self._changed:
            if self._fetcher is threading.current_thread():  # or else it hung, and has been replaced
                self._fetcher = None
                if isinstance(result, Credential):
                    self._keep(result)
                else:
                    self._note_failure(result)
                self._changed.notify_all()

    def _keep(self, credential: Credential) -> None:
        REDACTOR.remember(f"credential for {self._server}", credential.authorization.split()[-1:])
        self._credential, self._problem, self._failures = credential, _SLOW, 0
        self._renew_at = time.time() + renewal_delay(credential)
        self._expires_at = time.time() + max(_SHORTEST_USE, credential.lifetime)
        self._next_attempt_at = -math.inf

    def _note_failure(self, problem: Problem) -> None:
        if self._credential and problem != self._problem:  # with none, the failed requests report it
            log.warning("keeping the current credential for now: %s", problem.message)
        pause = backoff(self._failures, first=_FIRST_RETRY, longest=_LONGEST_RETRY)
        self._problem, self._failures = problem, self._failures + 1
        self._next_attempt_at = time.monotonic() + pause
