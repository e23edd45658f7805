"""Drives the Java and Node Bolt peers, which obey the same lines, and speaks Bolt through libzlink."""

import ctypes
import subprocess
from ctypes import byref, c_uint64

from zlink import CONSTANTS, Completion, Incoming, Socket, bytes_of, check, lib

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


class ReplyExtras(ctypes.Structure):
    _fields_ = (
        ("error", ctypes.c_int),
        ("status", ctypes.c_uint16),
        ("codec", ctypes.c_uint8),
        ("exception", ctypes.c_void_p * 4),
    )


def string(text: str) -> list[bytes]:
    """The parts that carry a short ASCII string in Hessian."""
    return [b"java.lang.String", b"", bytes([len(text)]) + text.encode()]


def outcome(socket: Socket) -> tuple[str, int, list[bytes]]:
    """The next request's result by name, its status, and its reply."""
    completion, extras = Completion(struct_size=ctypes.sizeof(Completion)), ReplyExtras()
    check(lib.zlink_completion_recv_extras(socket.handle, byref(completion), byref(extras), 0))
    parts = bytes_of(completion.reply_parts[: completion.reply_part_count])
    results = {number: name for name, number in CONSTANTS.items() if name.startswith("REQUEST_")}
    result = results[completion.request_result].removeprefix("REQUEST_")
    lib.zlink_completion_close(byref(completion))
    return result, extras.status, parts


def refuse(router: Socket, request: Incoming, status: str) -> None:
    source, token = request.source and byref(request.source), c_uint64(request.token)
    number, no_parts = CONSTANTS[f"BOLT_{status}"], ctypes.c_size_t(0)
    check(lib.zlink_bolt_reply(router.handle, source, token, number, None, no_parts))
