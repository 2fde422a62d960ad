"""Parses and compares the addresses of Git repositories."""

import os
import re
from functools import lru_cache
from urllib.parse import unquote

URL = re.compile(r"(?P<scheme>[A-Za-z][\w+.-]*)://(?:(?P<userinfo>[^/]*)@)?(?P<host>[^/]*)")
_SCP_HOST = re.compile(r"(?:[^/:@]*@)?(\[[^\]]*\]|[^/:]*):")
_DEFAULT_PORTS = {"http": ":80", "https": ":443", "ssh": ":22"}
_OTHER_FORGES = ("gitlab.com", "bitbucket.org", "codeberg.org", "dev.azure.com", "ssh.dev.azure.com")

# Azure DevOps has several addresses for one repository. Each pattern matches HOST/PATH in lower case.
_AZURE_PATH = (
    r"/(?:defaultcollection/)?(?:(?P<project>[^/]+)/)?(?:defaultcollection/)?_git/(?:_full/|_optimized/)?"
)
_AZURE_FORMS = (
    rf"dev\.azure\.com/(?P<organization>[^/]+){_AZURE_PATH}",
    rf"(?P<organization>[^./]+)\.visualstudio\.com{_AZURE_PATH}",
    r"(?:ssh\.dev\.azure|vs-ssh\.visualstudio)\.com/v3/(?P<organization>[^/]+)/(?P<project>[^/]+)/",
)
_SSH_ALIASES = {
    "ssh.github.com": "github.com",
    "altssh.gitlab.com": "gitlab.com",
    "altssh.bitbucket.org": "bitbucket.org",
}


def origin_of(url: str) -> str:
    """Returns the address's scheme://host:port in a standard form."""
    if parts := URL.match(url):
        scheme = parts["scheme"].removeprefix("git+")
        return f"{scheme}://{parts['host'].lower().removesuffix(_DEFAULT_PORTS.get(scheme, ''))}"
    host = _SCP_HOST.match(url)
    return f"ssh://{host[1].lower()}" if host else "file://"


def is_same_repository(first: str, second: str) -> bool:
    """Whether two addresses differ only in protocol, user, case, a `.git` or the like."""
    return first == second or _location(first) == _location(second)


@lru_cache(maxsize=1024)
def _location(url: str) -> tuple[str, str]:
    scheme, _, server = origin_of(url).partition("://")
    start = URL.match(url) or _SCP_HOST.match(url)
    path = unquote(url[start.end() :]) if start else url
    if scheme == "file":
        return "", os.path.realpath(path).removesuffix("/.git")
    return usual_location(server, path.strip("/").removesuffix(".git").rstrip("/").lower())


def usual_location(server: str, path: str) -> tuple[str, str]:
    """The host and path of the HTTPS address, for a forge that has others too. Both are in lower case."""
    for form in _AZURE_FORMS:
        if parts := re.fullmatch(f"{form}(?P<name>[^/]+)", f"{server}/{path}"):
            # The project may be left out if the repository has the same name.
            project = parts["project"] or parts["name"]
            return "dev.azure.com", f"{parts['organization']}/{project}/_git/{parts['name']}"
    return _SSH_ALIASES.get(server.removesuffix(":443"), server), path


def github_api_of(url: str) -> str | None:
    """The server's API address, assuming that it runs GitHub. None if it is known not to."""
    scheme, _, server = origin_of(url).lower().partition("://")
    host = re.sub(r":\d+$", "", server)
    if (
        not re.fullmatch(r"[\w.-]+|\[[\da-f:.]+\]", host)
        or host in _OTHER_FORGES
        or host.endswith(".visualstudio.com")
    ):
        return None
    if host in ("github.com", "www.github.com", "ssh.github.com"):
        return "https://api.github.com"
    if host.endswith(".ghe.com"):
        return f"https://api.{host}"
    return f"{scheme}://{server}/api/v3" if scheme in ("http", "https") else f"https://{host}/api/v3"
