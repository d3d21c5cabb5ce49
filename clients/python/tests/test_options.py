"""Standard input, the environment, the time zone, seeds, and the text for a model."""

import random

import numpy as np
import pytest
from conftest import serve, value_of

from anvil_sandbox import BadInputError, Client

DRAWS = """import random, numpy as np, pandas as pd
print(random.random(), np.random.rand(), np.random.default_rng().random(), random.Random().random())
print(pd.Series(range(99)).sample(3).tolist())"""


def test_standard_input_is_a_real_file(client):
    for code in (
        "print(input(), input())",
        "print(*open(0).read().split())",
        "print(*open('/dev/stdin').read().split())",
    ):
        assert client.run(code, stdin="é\nb\n").stdout == "é b\n"
    assert client.run("import sys; print(sys.stdin.buffer.read())", stdin=b"\xff").stdout == "b'\\xff'\n"
    with pytest.raises(BadInputError, match="pass a large stdin or variable as a file"):
        client.run("pass", stdin=bytes(20 << 20))
    with client.session(stdin="a\nb\n") as session:
        assert [value_of(session, "input()") for _ in "ab"] == ["a", "b"]
        assert session.run("input()").reason.startswith("EOFError")


def test_the_environment_is_what_the_caller_passes(client, monkeypatch):
    monkeypatch.setenv("SECRET", "of the caller")
    code = "import os; print(os.getenv('MODE'), os.getenv('SECRET'))"
    assert client.run(code, env={"MODE": "a=b"}).stdout == "a=b None\n"
    assert client.session(env={"MODE": "é"}).run(code).stdout == "é None\n"
    assert client.run(code).stdout == "None None\n"
    for env in ({"A=B": ""}, {"": "a"}, {"A": "\0"}, {"A": "x" * (2 << 20)}, {"A": 1}):
        with pytest.raises(BadInputError):
            client.run("pass", env=env)
        with pytest.raises(BadInputError):
            client.session(env=env).run("pass")


def test_code_has_the_callers_time_zone(client, monkeypatch):
    code = """import datetime, pandas as pd
print(datetime.datetime.now().astimezone().utcoffset(), pd.Timestamp.fromtimestamp(1e9))"""
    monkeypatch.setenv("TZ", "Asia/Kolkata")
    assert client.run(code).stdout == client.session().run(code).stdout == "5:30:00 2001-09-09 07:16:40\n"
    assert client.run(code, env={"TZ": "UTC"}).stdout == "0:00:00 2001-09-09 01:46:40\n"


def test_a_seed_repeats_the_numbers_whether_or_not_numpy_is_preloaded(client):
    seeded = client.run(DRAWS, seed=7).stdout
    assert seeded.startswith(f"{random.Random(7).random()} {np.random.RandomState(7).rand()} ")
    with serve() as daemon, Client(daemon.socket) as plain:
        assert plain.run(DRAWS, seed=7).stdout == client.session(seed=7).run(DRAWS).stdout == seeded
    others = [client.run(DRAWS, seed=seed) for seed in (0, 2**64 - 1)] + [client.session().run(DRAWS) for _ in "ab"]
    for column in zip(*(text.split()[:4] for text in [seeded, *(other.stdout for other in others)]), strict=True):
        assert len(set(column)) == 5
    with pytest.raises(BadInputError, match="seed"):
        client.run("pass", seed=-1)


def test_a_model_reads_output_value_and_files(client, session):
    code = "print('hello'); open('a.csv', 'w').write('1'); 'two'"
    assert (
        session.run(code).for_model()
        == client.run(code).for_model()
        == "hello\nvalue: 'two'\ncreated a.csv (1 bytes)\n"
    )
    assert session.run("x = 1").for_model() == "(no output)\n"


def test_a_model_reads_its_own_frames_and_not_those_of_libraries(session):
    result = session.run("import pandas as pd\ndef load(): return pd.read_csv('missing.csv')\nload()")
    text = result.for_model()
    assert result.stderr.count("site-packages") > 3 and text.count("site-packages") == 1
    assert "line 3" in text and "line 2, in load" in text and "library frames left out" in text
    assert text.endswith("outcome: error (FileNotFoundError: [Errno 2] No such file or directory: 'missing.csv')\n")


def test_a_model_gets_a_hint_that_it_can_act_on(session):
    result = session.run("eval('1')")
    (denial,) = result.denials
    assert "capability" in denial.hint and "capability" not in result.for_model()
    assert result.for_model().endswith(f"hint: {denial.model_hint}\n") and "json.loads" in denial.model_hint


def test_the_text_for_a_model_is_bounded_and_escaped(session):
    flood = """import sys
print('start' + '\\x1b' * 10**6 + 'end'); print('e' * 10**6, file=sys.stderr)
for n in range(500):
    open(f'{n}' + '\\n' * 200, 'w')
    try: open(f'/srv/{n}' + 'y' * 200, 'w')
    except OSError: pass
'v' * 10**6"""
    text = session.run(flood).for_model()
    assert len(text) < 32_000 and "\x1b" not in text
    assert text.startswith("start") and "end\nvalue: 'vvv" in text and "more\n" in text
