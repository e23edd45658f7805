"""Drives the Java and Node Bolt peers, which obey the same lines, and speaks Bolt through libzlink."""

import ctypes
import subprocess
from ctypes import byref, c_uint64

from zlink import CONSTANTS, Incoming, Socket, check, lib

VERSIONS = ("V1", "V2_1", "V2_2")


class Peer:
    """A server of strings that makes calls too. jvm/bolt/BoltPeer.java lists its commands."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.address = f"127.0.0.1:{int(self.read())}"

    def tell(self, *words: object) -> None:
        print(*words, file=self.process.stdin, flush=True)

    def read(self) -> str:
        assert self.process.stdout
        return str(self.process.stdout.readline()).strip()


def string(text: str) -> list[bytes]:
    """The parts that carry a short ASCII string in Hessian."""
    return [b"java.lang.String", b"", bytes([len(text)]) + text.encode()]


def outcome(socket: Socket) -> tuple[str, int, list[bytes]]:
    """The next request's result by name, its status, and its reply."""
    result, extras, parts = socket.outcome()
    return result, extras.status, parts


def refuse(router: Socket, request: Incoming, status: str) -> None:
    source, token = request.source and byref(request.source), c_uint64(request.token)
    number, no_parts = CONSTANTS[f"BOLT_{status}"], ctypes.c_size_t(0)
    check(lib.zlink_bolt_reply(router.handle, source, token, number, None, no_parts))
