"""Shared fixtures for the tests of `anvil ask`, `anvil console` and `anvil mcp`.

ANVIL_BINARY must be the path of the command, and ANVIL_SOCKET the socket of a running daemon.
"""

import http.server
import json
import os
import subprocess
import threading
import time

import pytest

ANVIL = os.environ["ANVIL_BINARY"]
API_KEY = "sk-canary-5f1c9a7e03b24d68"
ORDERS = "id,city,total\n1,Oslo,10\n,,\n2,Haifa,20\n3,Lima,30\n"
CLEANED_ORDERS = ORDERS.replace(",,\n", "")
CLEAN_CODE = "rows = [row for row in open('orders.csv') if row.strip(',\\n')]\nopen('orders.csv', 'w').writelines(rows)"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Changes to a new directory that holds orders.csv, as a user with no stored runs and no model configured."""
    for name in [name for name in os.environ if name.startswith("OPENAI_") or name == "ANVIL_MODEL"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    work = tmp_path / "my work"
    work.mkdir()
    (work / "orders.csv").write_text(ORDERS)
    monkeypatch.chdir(work)
    return work


def anvil(*args):
    return subprocess.run([ANVIL, *args], capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=300)


def text_reply(content, finish_reason="stop"):
    """Returns a chat completion as (status, headers, body)."""
    message = {"role": "assistant", "content": content}
    return 200, {}, {"choices": [{"message": message, "finish_reason": finish_reason}]}


def code_reply(code):
    return text_reply(f"Here it is:\n```python\n{code}\n```")


DONE = text_reply("DONE: That is it.")


class ScriptedModel(http.server.BaseHTTPRequestHandler):
    """Records each request in `server.requests`, and sends the next of `server.replies`.

    A function is called with the request, and returns the reply. None means never reply.
    """

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(
            {**request, "path": self.path, "key": self.headers["Authorization"], "time": time.monotonic()}
        )
        reply = self.server.replies.pop(0)
        if callable(reply):
            reply = reply(request)
        if reply is None:
            self.rfile.read()
            return
        status, headers, body = reply
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def model(folder, monkeypatch):
    """Starts a fake OpenAI server, and points the OPENAI_* variables at it."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel) as server:
        server.replies = []
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        for name, value in {
            "OPENAI_BASE_URL": server.url,
            "OPENAI_API_KEY": API_KEY,
            "OPENAI_MODEL": "scripted",
        }.items():
            monkeypatch.setenv(name, value)
        yield server
        server.shutdown()
