"""A DEALER's or ROUTER's end of ZMP v1 over any carrier, sharing no code with the library."""

import struct
from collections.abc import Callable

MORE, CONTROL = 1, 2
DATA, REQUEST, REPLY = 0, 1, 2
HELLO, READY = b"\x01", b"\x04"
TYPE_BYTES = {"DEALER": b"\x05", "ROUTER": b"\x06"}
HEADER = struct.Struct(">2sBBI")
MAGIC = b"\x5a\x01"


def frame(body: bytes, flags: int = 0, kind: int = DATA, sequence: int = 0) -> bytes:
    extension = sequence.to_bytes(8, "big") if kind != DATA else b""
    return HEADER.pack(MAGIC, flags, kind, len(body)) + extension + body


def greeting(socket_type: str, lanes: int = 1, lane: int = 0) -> bytes:
    name = b"python"
    properties = {
        b"Socket-Type": socket_type.encode(),
        b"Routing-Id": name,
        b"Zlink-Lane-Count": bytes([lanes]),
        b"Zlink-Lane": bytes([lane]),
    }
    hello = HELLO + TYPE_BYTES[socket_type] + bytes([len(name)]) + name
    ready = READY + b"".join(
        bytes([len(key)]) + key + len(value).to_bytes(4, "big") + value
        for key, value in properties.items()
    )
    return frame(hello, CONTROL) + frame(ready, CONTROL)


class RefusedError(Exception):
    """The handshake got something else than HELLO and READY."""


class Peer:
    """Completes the handshake. `read` returns the carrier's next bytes, however many."""

    def __init__(
        self,
        socket_type: str,
        write: Callable[[bytes], object],
        read: Callable[[], bytes],
        **lanes: int,
    ) -> None:
        self.write, self._read_more, self._unread = write, read, bytearray()
        write(greeting(socket_type, **lanes))
        for expected in (HELLO, READY):
            if not (body := self.read_frame()[2]).startswith(expected):
                raise RefusedError(body)

    def _read(self, size: int) -> bytes:
        while len(self._unread) < size:
            more = self._read_more()
            if not more:
                raise EOFError
            self._unread += more
        taken = bytes(self._unread[:size])
        del self._unread[:size]
        return taken

    def read_frame(self) -> tuple[int, int, bytes]:
        """Its kind, sequence and body."""
        magic, _flags, kind, size = HEADER.unpack(self._read(HEADER.size))
        assert magic == MAGIC
        sequence = int.from_bytes(self._read(8), "big") if kind != DATA else 0
        return kind, sequence, self._read(size)
