"""Listens on an address, and prints which loopback addresses answer. Run it in a new network namespace."""

import errno
import fcntl
import json
import socket
import struct
import sys
from pathlib import Path

import httpx
from starlette.requests import Request
from starlette.responses import JSONResponse

from gitsync.cli.run import parse_address
from gitsync.server.access import is_local
from gitsync.server.listener import Listener

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def main(outer_namespace, address, ipv6):
    assert str(Path("/proc/self/ns/net").readlink()) != outer_namespace
    if ipv6 == "disabled":
        Path("/proc/sys/net/ipv6/conf/all/disable_ipv6").write_text("1")
    elif ipv6 == "not in the kernel":
        sys.addaudithook(refuse_ipv6_sockets)
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    host, port = parse_address(address)
    listener = Listener(host, port)
    listener.start(says_whether_local)
    print(json.dumps({host: ask(host, port) for host in ("127.0.0.1", "[::1]")}))


def refuse_ipv6_sockets(event, arguments):
    if event == "socket.__new__" and arguments[1] == socket.AF_INET6:
        raise OSError(errno.EAFNOSUPPORT, "Address family not supported by protocol")


async def says_whether_local(scope, receive, send):
    request = Request(scope)
    await JSONResponse(is_local(request.client.host, request.headers))(scope, receive, send)


def ask(host, port):
    try:
        return httpx.get(f"http://{host}:{port}", trust_env=False, verify=False, timeout=30).json()
    except httpx.ConnectError:
        return None


if __name__ == "__main__":
    main(*sys.argv[1:])
