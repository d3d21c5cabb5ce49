"""ANVIL_BINARY names the command, and ANVIL_SOCKET a daemon that is running."""

import http.server
import json
import os
import subprocess
import threading
import time

import pytest

ANVIL = os.environ["ANVIL_BINARY"]
KEY = "sk-canary-5f1c9a7e03b24d68"
ORDERS = "id,city,total\n1,Oslo,10\n,,\n2,Haifa,20\n3,Lima,30\n"
CLEANED = ORDERS.replace(",,\n", "")
CLEAN = "rows = [row for row in open('orders.csv') if row.strip(',\\n')]\nopen('orders.csv', 'w').writelines(rows)"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, with one table in it, of a user who has no runs and no model."""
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


def says(content, finish_reason="stop"):
    return (
        200,
        {},
        {"choices": [{"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}]},
    )


def writes(code):
    return says(f"Here it is:\n```python\n{code}\n```")


class ScriptedModel(http.server.BaseHTTPRequestHandler):
    """Gives each of its server's `replies` in turn. None stands for one that never comes."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(
            {**request, "path": self.path, "key": self.headers["Authorization"], "time": time.monotonic()}
        )
        reply = self.server.replies.pop(0)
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
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel) as server:
        server.replies, server.requests, server.url = [], [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        for name, value in {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY, "OPENAI_MODEL": "scripted"}.items():
            monkeypatch.setenv(name, value)
        yield server
        server.shutdown()
