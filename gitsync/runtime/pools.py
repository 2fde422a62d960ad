"""Builds urllib3's connection pools and their TLS settings, for a direct connection or any kind of proxy."""

from __future__ import annotations

import base64
import ssl
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

import urllib3


def pool_manager(
    proxy: str | None, *, proxy_tls: ssl.SSLContext | None = None, **options: Any
) -> urllib3.PoolManager:
    """`options` are those of urllib3's pools. `proxy_tls` checks a proxy that itself speaks TLS."""
    if not proxy:
        return urllib3.PoolManager(**options)
    via = urllib3.util.parse_url(proxy)
    if via.scheme in ("socks5", "socks5h"):
        from urllib3.contrib.socks import SOCKSProxyManager

        username, password = map(unquote, (via.auth or "").partition(":")[::2])
        # As in Go, the proxy resolves the name with either scheme.
        return SOCKSProxyManager(f"socks5h://{via.host}:{via.port or 1080}", username, password, **options)
    headers = {"Proxy-Authorization": basic_login(via.auth)} if via.auth else {}
    address = via._replace(auth=None).url
    return urllib3.ProxyManager(address, proxy_headers=headers, proxy_ssl_context=proxy_tls, **options)


def basic_login(userinfo: str) -> str:
    """The header's value for the USER:PASSWORD part of a URL."""
    login = unquote_to_bytes(userinfo if ":" in userinfo else f"{userinfo}:")
    return f"Basic {base64.b64encode(login).decode()}"


def verifying_like_go(tls: ssl.SSLContext) -> ssl.SSLContext:
    """Accepts a CA that breaks minor rules, and trusts a listed certificate that is no root."""
    tls.verify_flags = tls.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    return tls
