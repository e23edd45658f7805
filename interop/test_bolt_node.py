"""Both Bolt roles against sofa-bolt-node."""

import subprocess

import pytest
from bolt_peer import VERSIONS, Peer, outcome, refuse, string
from zlink import CONSTANTS, ROOT, port_of

pytestmark = pytest.mark.parametrize("version", VERSIONS)


@pytest.fixture
def node(spawn):
    return Peer(spawn("node", ROOT / "interop/bolt_peer.js", stdin=subprocess.PIPE))


@pytest.fixture
def dial(open_socket, node, version):
    def dial(**options):
        dealer = open_socket("DEALER", bolt_version=CONSTANTS[f"BOLT_{version}"], **options)
        dealer.connect(f"bolt://{node.address}")
        return dealer

    return dial


@pytest.fixture
def called(open_socket, node, version):
    """A ROUTER to which Node sends what the words say."""

    def called(command, text=""):
        router = open_socket("ROUTER")
        node.tell(command, port_of(router.bind("bolt://127.0.0.1:*")), version, text)
        return router

    return called


def test_node_sees_our_version_crc_and_timeout(dial, version):
    seen = {"V1": "bolt 1 false", "V2_1": "bolt2 1 false", "V2_2": "bolt2 2 true"}[version]
    dealer = dial()
    dealer.request(*string("describe"))
    assert outcome(dealer) == ("OK", 0, string(f"{seen} 10000"))


def test_many_calls_in_flight_each_get_their_reply(dial):
    dealer = dial()
    for number in range(500):
        dealer.request(*string(str(number)))
    assert [outcome(dealer) for _ in range(500)] == [("OK", 0, string(str(n))) for n in range(500)]


def test_nodes_error_keeps_its_status_and_parts(dial):
    dealer = dial()
    dealer.request(*string("throw"))
    result, status, parts = outcome(dealer)
    assert (result, status) == ("INTERNAL_ERROR", 0x02)
    assert b"RpcServerException" in parts[2]


def test_node_takes_our_oneway(dial, node):
    dial().send(*string("print"))
    assert node.read() == "printed"


def test_node_takes_our_heartbeats_and_its_answers_keep_the_connection(dial, node):
    dial(bolt_heartbeat_ivl=10, bolt_heartbeat_timeout=10000)
    assert [node.read() for _ in range(5)] == ["heartbeat"] * 5


def test_we_answer_nodes_call(called, node):
    router = called("call", "ping")
    request = router.receive()
    assert request.parts == string("ping")
    router.reply(request, *string("pong"))
    assert node.read() == "ok pong"


def test_node_takes_our_status_for_an_error(called, node):
    router = called("call", "ping")
    refuse(router, router.receive(), "SERVER_EXCEPTION")
    assert node.read() == "error"


def test_nodes_oneway_has_no_token(called):
    oneway = called("oneway", "news").receive()
    assert (oneway.parts, oneway.token) == (string("news"), 0)


def test_we_answer_nodes_heartbeat(called, node):
    called("heartbeat")
    assert node.read() == "ack"
