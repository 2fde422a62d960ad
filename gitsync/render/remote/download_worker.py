"""Writes one URL's content to stdout. It is a process, because a thread could not be killed.

It runs isolated, so it imports only the standard library. It follows no redirect, but reports it.
"""

from __future__ import annotations

import http.client
import sys
import urllib.error
import urllib.parse
import urllib.request

REDIRECT = "redirect "
REFUSED = "refused "
UNREACHABLE = "unreachable "


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _download(url: str, most_bytes: int) -> str | None:
    try:
        with urllib.request.build_opener(_NoRedirects).open(url) as response:
            content = response.read(most_bytes + 1)
            if len(content) <= most_bytes and response.length:
                return f"{UNREACHABLE}the connection closed early"
    except urllib.error.HTTPError as error:
        if 300 <= error.code < 400 and (target := error.headers.get("Location")):
            return REDIRECT + urllib.parse.urljoin(url, target)
        is_transient = error.code in (408, 429) or error.code >= 500
        return f"{UNREACHABLE if is_transient else REFUSED}HTTP {error.code}"
    except (OSError, http.client.HTTPException) as error:
        return f"{UNREACHABLE}{getattr(error, 'reason', error)}"
    sys.stdout.buffer.write(content)
    return None


if __name__ == "__main__":
    sys.exit(_download(sys.argv[1], int(sys.argv[2])))
