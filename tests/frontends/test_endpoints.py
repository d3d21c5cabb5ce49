"""How `anvil ask` talks to an endpoint, with a scripted server for each provider's shape of reply."""

import contextlib
import http.server
import json
import ssl
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from conftest import API_KEY, CLEAN_CODE, ScriptedModel, anvil, code_reply, text_reply

DONE = text_reply("DONE: The empty row is gone.")
JOB = [code_reply(CLEAN_CODE), DONE]
DRAFT = "```python\nopen('draft.txt', 'w')\n```"


def ask(model, replies, *args):
    model.replies[:] = replies
    return anvil("ask", "remove the empty rows", "orders.csv", *args)


def assert_cleaned(ran):
    assert ran.returncode == 0 and "1 row removed" in ran.stderr, ran.stderr
    assert "draft.txt" not in ran.stdout + ran.stderr


def failed_choice(**fields):
    """A reply with status 200, from a model that failed after it had written some code."""
    return 200, {}, {"choices": [{"message": {"content": DRAFT}, "finish_reason": "error", **fields}]}


def gemini_rate_limit(delay, quota="GenerateRequestsPerMinutePerProjectPerModel-FreeTier"):
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay},
    ]
    error = {"code": 429, "message": "Quota exceeded", "status": "RESOURCE_EXHAUSTED", "details": details}
    return 429, {}, [{"error": error}]


def test_rate_limits_timeouts_and_server_errors_are_retried(model):
    limited = 429, {"Retry-After": "2"}, {"error": {"message": "Rate limit reached", "code": "rate_limit_exceeded"}}
    ran = ask(model, [limited, None, (503, {"retry-after-ms": "1"}, {}), *JOB], "--reply-timeout", "3")
    assert ran.returncode == 0 and "Rate limit reached" in ran.stderr and "no reply came within 3 s" in ran.stderr
    assert model.requests[1]["time"] - model.requests[0]["time"] >= 2


def test_a_wait_in_the_body_is_kept(model):
    ran = ask(model, [gemini_rate_limit("2.5s"), *JOB])
    assert_cleaned(ran)
    assert "429 Too Many Requests: Quota exceeded; trying again in 2.5 s" in ran.stderr
    assert model.requests[1]["time"] - model.requests[0]["time"] >= 2.5


@pytest.mark.parametrize(
    ("reply", "expected_note"),
    [
        (failed_choice(), "the model failed while replying"),
        (failed_choice(error={"code": 502, "message": "Provider disconnected"}), "502 Bad Gateway: Provider disc"),
        (failed_choice(error={"code": "server_error", "message": "Lost"}, finish_reason="stop"), "error: Lost"),
        ((200, {}, {"error": {"code": 429, "message": "Failed", "metadata": {"raw": "busy"}}}), "Failed: busy"),
    ],
)
def test_an_error_with_status_200_is_retried_and_its_code_never_runs(model, reply, expected_note):
    ran = ask(model, [reply, *JOB])
    assert_cleaned(ran)
    assert expected_note in ran.stderr and model.requests[0]["messages"] == model.requests[1]["messages"]


@pytest.mark.parametrize(
    ("reply", "expected_error", "requests"),
    [
        ((429, {}, {"error": {"message": "Check your plan", "code": "insufficient_quota"}}), "Check your plan", 1),
        ((429, {"Retry-After": "3600"}, {}), "try again in 3600 s", 1),
        ((429, {"Retry-After": "0"}, {}), "tried 5 times", 5),
        ((401, {}, {"error": {"message": f"Incorrect API key: {API_KEY}"}}), "Incorrect API key: [key]", 1),
        ((307, {"Location": "/elsewhere"}, {}), "307", 1),
        ((200, {}, {"hello": 1}), "no chat completion", 1),
        ((200, {}, {"error": {"code": 402, "message": "Add credits"}}), "402 Payment Required: Add credits", 1),
        (failed_choice(error={"code": 403, "message": "Flagged"}), "403 Forbidden: Flagged", 1),
        ((200, {}, {"error": "Unexpected endpoint or method."}), "error: Unexpected endpoint or method.", 1),
        ((200, {}, {"choices": [{"finish_reason": "content_filter"}]}), "content filter", 1),
        ((400, {}, {"object": "error", "message": "Invalid model", "code": "1500"}), "Request: Invalid model", 1),
        (gemini_rate_limit("120s"), "try again in 120 s", 1),
        (gemini_rate_limit("1s", "GenerateRequestsPerDayPerProjectPerModel-FreeTier"), "Quota exceeded", 1),
    ],
)
def test_errors_that_retrying_cannot_fix_are_reported(model, reply, expected_error, requests):
    ran = ask(model, [reply] * 5)
    assert (ran.returncode, len(model.requests)) == (5, requests)
    assert expected_error in ran.stderr and API_KEY not in ran.stderr


def as_chunks(reasoning, answer):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": reasoning}]}
    return [thinking, {"type": "text", "text": answer[:12]}, {"type": "text", "text": answer[12:]}]


@pytest.mark.parametrize(
    "with_reasoning",
    [as_chunks, "<think>\n{}\n</think>\n\n{}".format, "<thought>{}</thought>{}".format, "{}\n</think>\n{}".format],
    ids=["chunks", "think", "thought", "closing tag alone"],
)
def test_reasoning_is_neither_run_nor_shown_nor_sent_back(model, with_reasoning):
    answer = f"```python\nprint(len('<think></think></thought>'))\n{CLEAN_CODE}\n```"
    ran = ask(model, [text_reply(with_reasoning(DRAFT, text)) for text in [answer, "DONE: The empty row is gone."]])
    assert_cleaned(ran)
    assert "The empty row is gone." in ran.stderr and "draft.txt" not in json.dumps(model.requests)
    assert {"role": "assistant", "content": answer} in model.requests[1]["messages"]


@pytest.mark.parametrize("reply", [text_reply(f"<think>\n{DRAFT}"), text_reply(DRAFT, "model_length")])
def test_a_reply_that_ends_before_its_answer_is_asked_for_again(model, reply):
    assert_cleaned(ask(model, [reply, *JOB]))
    assert "cut off" in model.requests[1]["messages"][-1]["content"]


def context_overflows():
    for line in (Path(__file__).parents[1] / "fixtures/context-overflows.tsv").read_text().splitlines():
        provider, _, status, body = line.split("\t")
        yield pytest.param((int(status), {}, json.loads(body)), id=provider)


@pytest.mark.parametrize("reply", list(context_overflows()))
def test_a_conversation_that_is_too_long_is_sent_again_shorter(model, folder, reply):
    with open("orders.csv", "a") as file:
        file.writelines(f"{row},{'Oslo ' * 19},{row}\n" for row in range(4, 40))
    assert_cleaned(ask(model, [reply, *JOB]))
    refused, accepted = (json.dumps(request["messages"]) for request in model.requests[:2])
    assert len(accepted) < len(refused) and "remove the empty rows" in accepted


def test_the_configured_key_is_sent_only_to_the_configured_url(model, folder, monkeypatch):
    for name in ["OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"]:
        monkeypatch.delenv(name)
    ran = ask(model, [])
    assert ran.returncode == 2 and "no model is configured" in ran.stderr
    config = folder.parent / "config/anvil/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text(f"[model]\nname = 'own'\nurl = '{model.url}/'\nkey = '{API_KEY}'")
    ask(model, JOB)
    ask(model, JOB, "--url", f"{model.url}/other")
    assert {(request["model"], request["path"], request["key"]) for request in model.requests} == {
        ("own", "/v1/chat/completions", f"Bearer {API_KEY}"),
        ("own", "/v1/other/chat/completions", None),
    }
    config.write_text(f"[model]\nkey = {API_KEY}")
    ran = ask(model, [])
    assert "line 2" in ran.stderr and API_KEY not in ran.stderr


def make_certificate(path, *options):
    """Writes a certificate to `path`, and its key beside it."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", path.with_suffix(".key")]
    command = ["openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={path.stem}", "-out", path, *key, *options]
    subprocess.run(command, check=True, capture_output=True)
    return path


class HttpsServer(http.server.ThreadingHTTPServer):
    connections = 0

    def get_request(self):
        connection, address = super().get_request()
        self.connections += 1
        return self.tls.wrap_socket(connection, server_side=True), address


class HttpsModel(ScriptedModel):
    def finish(self):
        super().finish()
        # The body ends where the connection does, so TLS has to say that nothing was cut off.
        with contextlib.suppress(OSError):
            self.connection.unwrap()


@pytest.fixture
def https_model(folder, tmp_path, monkeypatch):
    """A scripted model behind HTTPS, with a certificate for 127.0.0.1 from an authority in SSL_CERT_FILE."""
    if sys.platform == "darwin":
        pytest.skip("macOS trusts only its keychains")
    authority = make_certificate(tmp_path / "authority.pem")
    signed = ["-CA", authority, "-CAkey", authority.with_suffix(".key")]
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    certificate = make_certificate(tmp_path / "server.pem", *signed, *extensions)
    with HttpsServer(("127.0.0.1", 0), HttpsModel) as server:
        server.replies, server.requests = [], []
        server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"https://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
        monkeypatch.setenv("OPENAI_MODEL", "scripted")
        monkeypatch.setenv("SSL_CERT_FILE", str(authority))
        yield server
        server.shutdown()


def test_https_works_with_a_trusted_certificate(https_model):
    assert_cleaned(ask(https_model, JOB))
    assert https_model.requests[0]["key"] == f"Bearer {API_KEY}"


def test_an_untrusted_certificate_is_refused_at_once(https_model, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(make_certificate(tmp_path / "other.pem")))
    ran = ask(https_model, JOB)
    assert (ran.returncode, https_model.connections, https_model.requests) == (5, 1, [])
    assert "certificate is not from an authority that this machine trusts" in ran.stderr


def test_a_certificate_for_another_name_is_refused_at_once(https_model):
    ran = ask(https_model, JOB, "--url", f"https://localhost:{https_model.server_port}/v1")
    assert (ran.returncode, https_model.connections, https_model.requests) == (5, 1, [])
    assert "certificate was refused" in ran.stderr and 'not valid for name "localhost"' in ran.stderr
