"""The example page, in headless Chromium, makes requests of the example C server."""

import json
import os
import re
import shutil
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest
from websockets.sync.client import connect
from zlink import BUILD, PATIENCE_S, ROOT

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--remote-debugging-port=0",
    # Chromium's sandbox cannot start as root.
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]

SUBMIT_THE_FORM = """new Promise((resolve) => {
  const answer = document.querySelector("output");
  new MutationObserver(() => resolve(answer.value)).observe(answer, { childList: true });
  document.querySelector("[name=endpoint]").value = %s;
  document.querySelector("[name=text]").value = %s;
  document.querySelector("button").click();
})"""


class Tab:
    """One tab, driven by the DevTools protocol."""

    def __init__(self, connection):
        self.connection, self.ids, self.session = connection, count(1), {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Page.enable")

    def await_message(self, **fields):
        while True:
            message = json.loads(self.connection.recv(3 * PATIENCE_S))
            if fields.items() <= message.items():
                return message

    def call(self, method, **params):
        number = next(self.ids)
        command = {"id": number, "method": method, "params": params, **self.session}
        self.connection.send(json.dumps(command))
        return self.await_message(id=number)["result"]

    def visit(self, url):
        self.call("Page.navigate", url=url)
        self.await_message(method="Page.loadEventFired")

    def evaluate(self, script):
        outcome = self.call(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in outcome
        return outcome["result"]["value"]

    def submit(self, endpoint, text):
        return self.evaluate(SUBMIT_THE_FORM % (json.dumps(endpoint), json.dumps(text)))


def first_match(pattern, lines):
    return next(found[0] for line in lines if (found := re.search(pattern, line)))


@pytest.fixture
def tab(spawn, cleanup, tmp_path):
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "install chromium, or name the browser in CHROMIUM"
    profile = f"--user-data-dir={tmp_path / 'profile'}"
    browser = spawn(chromium, *FLAGS, profile, "about:blank", stderr=subprocess.STDOUT)
    devtools = first_match(r"ws://\S+/devtools/\S+", browser.stdout)
    return Tab(cleanup.enter_context(connect(devtools, proxy=None)))


@pytest.fixture
def page_port(cleanup, background):
    handler = partial(SimpleHTTPRequestHandler, directory=ROOT / "examples/browser")
    server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
    background.submit(server.serve_forever)
    cleanup.callback(server.shutdown)
    return server.server_port


@pytest.fixture
def endpoint(spawn):
    return first_match(r"ws://\S+", spawn(BUILD / "examples/server", "ws://127.0.0.1:*").stdout)


def test_the_page_gets_answers_from_a_c_router(tab, page_port, endpoint):
    tab.visit(f"http://127.0.0.1:{page_port}/")
    assert tab.submit(endpoint, "hello, 세계") == "HELLO, 세계"

    many_at_once = f"""(async () => {{
      const {{ Dealer }} = await import("./zmp.js");
      const dealer = await Dealer.connect({json.dumps(endpoint)});
      const texts = [0, 1, 200, 70000, 3000000, 5].map((length) => "a".repeat(length));
      const replies = await Promise.all(texts.map((text) => dealer.request([text])));
      return replies.map(([reply]) => reply.filter((byte) => byte === 65).length);
    }})()"""
    assert tab.evaluate(many_at_once) == [0, 1, 200, 70000, 3000000, 5]


def test_d10_a_page_from_another_host_cannot_connect(tab, page_port, endpoint):
    tab.visit(f"http://localhost:{page_port}/")
    assert tab.submit(endpoint, "hello") == "Error: the connection closed"
