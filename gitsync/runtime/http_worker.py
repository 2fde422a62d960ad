"""Sends one HTTP request. It is a process, because a thread could not be killed.

It runs isolated, and its arguments are the folders that hold urllib3 and gitsync. It reads the request
from its input, and prints one line of JSON and then the body. It follows no redirect.
"""

from __future__ import annotations

import http.client
import json
import os
import ssl
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

if __name__ == "__main__":
    sys.path += sys.argv[1:]

import urllib3

from gitsync.runtime.pools import pool_manager, verifying_like_go

_Reply = tuple[dict[str, Any], bytes]
_CHUNK_BYTES = 1024 * 1024


def _tls(ca_file: str | None, *, with_all_files: bool) -> ssl.SSLContext:
    context = verifying_like_go(ssl.create_default_context())
    if ca_file:
        context.load_verify_locations(ca_file)
    folders = (os.environ.get("SSL_CERT_DIR") or "/etc/ssl/certs").split(os.pathsep) if with_all_files else []
    for file in (file for folder in filter(None, folders) for file in Path(folder).glob("*")):
        with suppress(OSError):
            context.load_verify_locations(file)
    return context


def _manager(asked: dict[str, Any], *, with_all_files: bool) -> urllib3.PoolManager:
    proxy = urllib3.util.parse_url(asked["proxy"] or "")
    # Loading the system's CAs takes longer than a request on a local network.
    is_tls = asked["url"].startswith("https:")
    needs_cas = is_tls or proxy.scheme == "https"
    context = _tls(asked["ca_file"], with_all_files=with_all_files) if needs_cas else None
    return pool_manager(asked["proxy"], proxy_tls=context, ssl_context=context if is_tls else None)


def _send(asked: dict[str, Any], *, with_all_files: bool = False) -> _Reply:
    try:
        response = _manager(asked, with_all_files=with_all_files).request(
            "GET" if asked["body"] is None else "POST",
            asked["url"],
            body=asked["body"],
            headers=asked["headers"],
            retries=False,
            redirect=False,
            preload_content=False,
        )
        content = bytearray()
        for chunk in response.stream(_CHUNK_BYTES, decode_content=False):
            content += chunk
            if len(content) > asked["most_bytes"]:
                del content[asked["most_bytes"] + 1 :]
                break
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
        cause = _explain(error)
        if "CERTIFICATE_VERIFY_FAILED" in cause and not with_all_files:
            # OpenSSL reads only the files that are named by their hash, but Helm reads a whole folder of CAs.
            return _send(asked, with_all_files=True)
        return {"error": cause}, b""
    headers = {name.lower(): value for name, value in response.headers.itermerged()}
    return {"status": response.status, "headers": headers}, bytes(content)


def _explain(error: BaseException) -> str:
    """Uses only the system's own words. The text of other errors may quote a header or a query."""
    start = "the proxy failed: " if isinstance(error, urllib3.exceptions.ProxyError) else ""
    while not isinstance(error, OSError) and (inner := error.__cause__ or error.__context__):
        error = inner
    if isinstance(error, OSError):
        return f"{start}{error}"
    if isinstance(error, http.client.IncompleteRead):
        return "the connection closed early"
    return f"{start}the exchange is not valid HTTP ({type(error).__name__})"


if __name__ == "__main__":
    head, body = _send(json.load(sys.stdin))
    sys.stdout.buffer.writelines([json.dumps(head).encode(), b"\n", body])
