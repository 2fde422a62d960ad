"""Chooses the proxy for a request, by the rules that Go programs such as kubectl and Helm follow."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

_PROXY_URL = re.compile(
    r"(https?|socks5h?)://([^/?#]*@)?([\w.-]+|\[[\da-f:.]+\])(:\d{0,5})?(/[^@]*)?", re.IGNORECASE
)
_HOST_AND_PORT = re.compile(r"\[(.*)\](?::(\d*))?|([^:]*):(\d*)")


class InvalidProxy(ValueError):
    """The text never quotes the proxy's address, which can hold a password."""


def proxy_for(url: str) -> str | None:
    """The proxy's URL, or None to connect directly. Raises InvalidProxy, or ValueError for a bad `url`."""
    parts = urlsplit(url)
    name, host = f"{parts.scheme.upper()}_PROXY", parts.hostname or ""
    address = _address(host)
    is_loopback = address.is_loopback if address else host == "localhost"
    if not (proxy := _variable(name)) or is_loopback or is_in_no_proxy(url):
        return None
    return checked_proxy(proxy if "://" in proxy else f"http://{proxy}", name)


def checked_proxy(proxy: str, setting: str) -> str:
    if not _PROXY_URL.fullmatch(proxy):
        forms = "http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT"
        raise InvalidProxy(f"{setting} is not written as {forms}")
    return proxy


def is_in_no_proxy(url: str) -> bool:
    """Whether an entry of NO_PROXY covers the URL. Raises ValueError if its host or port is not valid."""
    parts = urlsplit(url)
    host, port = _ascii(parts.hostname or ""), parts.port or (443 if parts.scheme == "https" else 80)
    return any(_covers(entry.strip(), host, port) for entry in _variable("NO_PROXY").lower().split(","))


def _variable(name: str) -> str:
    return (os.environ.get(name) or os.environ.get(name.lower(), "")).strip()


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    name = entry
    if parts := _HOST_AND_PORT.fullmatch(entry):
        name = parts[1] or parts[3] or ""
        if (parts[2] or parts[4]) not in (None, "", str(port)):
            return False
    if address := _address(host):
        with suppress(ValueError):
            return address == _address(name) or address in ip_network(name, strict=False)
        return False
    if name.startswith((".", "*.")):  # only the subdomains
        return host.endswith("." + _ascii(name.partition(".")[2]))
    return bool(name) and f".{host}".endswith(f".{_ascii(name)}")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(host)
        return getattr(address, "ipv4_mapped", None) or address
    return None


def _ascii(name: str) -> str:
    with suppress(UnicodeError):
        return name if name.isascii() else name.encode("idna").decode()
    return name
