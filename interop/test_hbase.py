"""HBase clients from npm and PyPI, against the example server. Neither uses cell blocks."""

import json
from contextlib import closing

import pytest
from hbase_rpc import HBASE, start_example_server
from hbasedriver.exceptions.RemoteException import RemoteException
from hbasedriver.meta_server import MetaRsConnection
from hbasedriver.operations.get import Get
from hbasedriver.operations.put import Put
from hbasedriver.protobuf_py.Client_pb2 import MultiRequest
from zlink import ROOT

REGION = b"t,,1"


@pytest.fixture
def driver(spawn, cleanup):
    connection = MetaRsConnection().connect("127.0.0.1", start_example_server(spawn))
    cleanup.enter_context(closing(connection.conn))
    return connection


def test_npm_client_pipelines_puts_and_gets_scans_and_reads_an_exception(spawn):
    rows = {f"row{n:02}": chr(ord("a") + n % 26) * 2 * n * n + "." for n in range(50)}
    script = ROOT / "interop/hbase_client.js"
    port = start_example_server(spawn)
    client = spawn("node", "--no-deprecation", script, str(port), json.dumps(rows))
    assert json.load(client.stdout) == {
        "refusal": [HBASE + "DoNotRetryIOException", "the only mutation here is Put", True],
        "got": list(rows.values()),
        "scanned": list(rows.values()),
    }


def test_python_driver_locates_a_region_through_meta(driver):
    region = driver.locate_region(b"default", b"t", b"row")
    assert (region.host, int(region.port)) == (b"127.0.0.1", driver.port)
    assert region.region_info.table_name.qualifier == b"t"


# From 128 bytes up the driver mangles a message's length, in a way that HBase lets pass.
@pytest.mark.parametrize("size", [1, 200, 20_000])
def test_python_driver_gets_what_it_put(driver, size):
    assert driver.put(REGION, Put(b"row").add_column(b"f", b"q", b"v" * size))
    assert driver.get(REGION, Get(b"row")).get(b"f", b"q") == b"v" * size


def test_python_driver_reads_an_exception_and_goes_on(driver):
    with pytest.raises(RemoteException, match="UnknownProtocolException"):
        driver.send_request(MultiRequest(), "Multi")
    assert driver.put(REGION, Put(b"row").add_column(b"f", b"q", b"v"))
