"""What the HBase tests share: libzlink's HBase calls through ctypes, and the example programs."""

import ctypes
import subprocess
from collections.abc import Callable, Sequence
from ctypes import byref, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass

from zlink import (
    BUILD,
    CONSTANTS,
    Incoming,
    Message,
    RawException,
    Socket,
    bytes_of,
    check,
    lib,
    port_of,
)

HBASE = "org.apache.hadoop.hbase."
EXAMPLES = BUILD / "examples/hbase"


class RawBytes(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


BYTE_FIELDS = ("row", "family", "qualifier", "value", "tags")


class RawCell(ctypes.Structure):
    _fields_ = (
        *((name, RawBytes) for name in BYTE_FIELDS),
        ("timestamp", ctypes.c_int64),
        ("sequence_id", ctypes.c_int64),
        ("cell_type", ctypes.c_uint8),
    )


class RequestInfo(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_uint32) for name in ("service", "priority", "codec"))


@dataclass(frozen=True)
class Cell:
    row: bytes
    family: bytes
    qualifier: bytes
    value: bytes
    tags: bytes = b""
    timestamp: int = 5


class CallFailed(Exception):
    def __init__(self, result: str, raw: RawException) -> None:
        self.result = result
        self.class_name, self.text, self.host = (
            (text or b"").decode() for text in (raw.class_name, raw.text, raw.host)
        )
        self.port, self.do_not_retry = raw.port, raw.do_not_retry
        super().__init__(f"{self.result}: {self.class_name}: {self.text}")


def call(dealer: Socket, method: str, *parts: bytes) -> list[bytes]:
    dealer.request(method.encode(), *parts)
    result, extras, reply = dealer.outcome()
    if result != "OK":
        raise CallFailed(result, extras.exception)
    return reply


def request_info(router: Socket, request: Incoming) -> RequestInfo:
    info = RequestInfo()
    check(lib.zlink_hbase_request_info(router.handle, c_uint64(request.token), byref(info)))
    return info


def reply_exception(router: Socket, request: Incoming, exception: RawException) -> None:
    source, token = request.source and byref(request.source), c_uint64(request.token)
    check(lib.zlink_hbase_reply_exception(router.handle, source, token, byref(exception)))


def build_block(codec: int, cells: Sequence[Cell]) -> bytes:
    raw = (RawCell * len(cells))()
    for target, cell in zip(raw, cells, strict=True):
        for name in BYTE_FIELDS:
            field = getattr(cell, name)
            setattr(target, name, RawBytes(ctypes.cast(field, c_void_p), len(field)))
        target.timestamp, target.cell_type = cell.timestamp, CONSTANTS["HBASE_CELL_PUT"]
    message = Message()
    check(lib.zlink_hbase_cells_build(message, codec, raw, c_size_t(len(cells))))
    [block] = bytes_of([message])
    check(lib.zlink_msg_close(message))
    return block


def walk_block(codec: int, block: bytes) -> list[Cell]:
    cells, raw, offset = [], RawCell(), c_size_t()
    while offset.value < len(block):
        size = c_size_t(len(block))
        check(lib.zlink_hbase_cells_next(block, size, codec, byref(offset), byref(raw)))
        fields = {name: getattr(raw, name) for name in BYTE_FIELDS}
        copies = {name: ctypes.string_at(at.data, at.size) for name, at in fields.items()}
        cells.append(Cell(**copies, timestamp=raw.timestamp))
    return cells


def start_example_server(spawn: Callable[..., subprocess.Popen[str]]) -> int:
    """Returns its port."""
    output = spawn(EXAMPLES / "hbase-server", "127.0.0.1:*").stdout
    assert output
    return port_of(output.readline())
