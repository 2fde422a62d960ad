"""A tiny JSON client. It shares no code with gitsync.cluster, so tests can check one against the other."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import urllib3

from gitsync.model.objects import Json
from gitsync.model.problems import Failure, Problem

FIELD_MANAGER = "sandbox"
JSON = "application/json"
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
REQUEST_TIMEOUT = urllib3.Timeout(connect=5, read=70)
WATCH_SECONDS = 1800

# An apply patch is parsed as YAML, which mangles these when raw and refuses escaped emoji.
UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class Api:
    """A thread-safe client of the API server. It raises Failure if the server does not answer."""

    def __init__(self, url: str, ca_file: Path, token: str) -> None:
        self._url = url
        self._headers = {"Authorization": f"Bearer {token}", "User-Agent": FIELD_MANAGER}
        self._pools = urllib3.PoolManager(ca_certs=str(ca_file), maxsize=16, retries=False)

    def request(self, method: str, path: str, body: Any = None, content_type: str = JSON) -> tuple[int, Any]:
        """Returns the status and the reply, parsed if it is JSON. A str or bytes body is sent unchanged."""
        try:
            response = self._pools.request(
                method,
                self._url + path,
                body=_encode(body),
                headers={**self._headers, "Accept": f"{JSON}, */*", "Content-Type": content_type},
                timeout=REQUEST_TIMEOUT,
            )
        except urllib3.exceptions.HTTPError as error:
            raise self._no_answer(f"{method} {path}", error) from None
        if response.data and response.headers.get("Content-Type", "").startswith(JSON):
            return response.status, json.loads(response.data)
        return response.status, response.data.decode(errors="replace")

    def watch(self, path: str, *, accept: str = JSON) -> Iterator[tuple[str, Json]]:
        """Yields an ADDED event for each existing object, then every change, until the server disconnects."""
        query = f"watch=true&resourceVersion=0&timeoutSeconds={WATCH_SECONDS}"
        try:
            with self._pools.request(
                "GET",
                f"{self._url}{path}{'&' if '?' in path else '?'}{query}",
                headers={**self._headers, "Accept": accept},
                timeout=urllib3.Timeout(connect=5, read=WATCH_SECONDS + 30),
                preload_content=False,
            ) as response:
                if response.status != 200:
                    raise self._no_answer(f"a watch of {path}", f"HTTP {response.status}")
                unfinished = b""
                for chunk in response.stream():
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    for event in map(json.loads, lines):
                        if event["type"] == "ERROR":
                            return
                        yield event["type"], event["object"]
        except urllib3.exceptions.HTTPError as error:
            raise self._no_answer(f"a watch of {path}", error) from None

    def has(self, path: str) -> bool:
        """Returns whether the server is up and answers 200 for the path."""
        try:
            return self.request("GET", path)[0] == 200
        except Failure:
            return False

    def close(self) -> None:
        self._pools.connection_from_url(self._url).close()
        self._pools.clear()

    def _no_answer(self, what: str, cause: object) -> Failure:
        return Failure(Problem(f"the sandbox at {self._url} did not answer {what}: {cause}", transient=True))


def _encode(body: Any) -> bytes | None:
    if body is None or isinstance(body, bytes):
        return body
    if isinstance(body, str):
        return body.encode()
    text = json.dumps(body, ensure_ascii=False)
    return UNSAFE_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode()
