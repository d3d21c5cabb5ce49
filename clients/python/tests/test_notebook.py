"""Code that was written for Jupyter: `await`, `display`, magics, the last value, figures and edited modules."""

import ast
import json
import os
import random
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import serve, value_of

from anvil_sandbox import Client

GUEST = Path(__file__).parents[3] / "crates/guest/python"
PYPLOT = "import matplotlib.pyplot as plt\n"
WIDE = "import pandas as pd\ndf = pd.DataFrame({f'column_number_{n}': [n, 0.5] for n in range(30)})\n"
DOUBLE = "import asyncio\nasync def double(n):\n    await asyncio.sleep(0.001)\n    return 2 * n\n"


@pytest.fixture(scope="module", params=["preloaded", "landlock, not preloaded"])
def client(request, socket):
    if request.param == "preloaded":
        with Client(socket) as client:
            yield client
    elif sys.platform != "linux":
        pytest.skip("Landlock needs Linux")
    else:
        with serve(config='isolation = "landlock"') as daemon, Client(daemon.socket) as client:
            yield client


def succeeded(result):
    assert (result.outcome, result.denials, result.stderr) == ("ok", [], ""), result
    return result


@pytest.mark.parametrize(
    ("code", "output"),
    [
        (DOUBLE + "print(await double(1), asyncio.run(double(2)), await double(3))", "2 4 6\n"),
        (DOUBLE + "async with asyncio.Lock():\n    print(await asyncio.gather(double(1), double(2)))", "[2, 4]\n"),
        ("async def f():\n    yield 1\nasync for n in f():\n    print(n)", "1\n"),
        ("display(1, 'a')", "1\n'a'\n"),
        (
            "from IPython.display import HTML, Markdown\ndisplay(HTML('<p>a &amp; b</p>'), Markdown('*c*'))",
            "a & b\n*c*\n",
        ),
        ("import IPython.display as d\nd.clear_output(wait=True); d.display(d.HTML('<li>a'))", "- a\n"),
        ("get_ipython().run_line_magic('env', 'A=1')", "env: A=1\n"),
        (
            "from IPython import get_ipython\nget_ipython().run_cell_magic('capture', 'c', 'print(1)'); print(c)",
            "1\n\n",
        ),
        ("try:\n    get_ipython()\nexcept NameError:\n    print('script')", "script\n"),
        ("%matplotlib inline\n%config A.b = 'c'\n%load_ext autoreload\n%autoreload 2\nprint(1)", "1\n"),
        ("name = 'a b'\n%mkdir '{name}'\n%cd -q '$name'\nhere = %pwd\nprint(here[-4:])", "/a b\n"),
        ("a = 1; b = 'x'\n%who\n%who str\n%reset -f\n%who", "a\tb\nb\nInteractive namespace is empty.\n"),
        ("r = %timeit -q -o -n 3 -r 2 sum([1])\nprint(r.loops, r.repeat)", "3 2\n"),
        ("open('a.py', 'w').write('import sys; b = sys.argv[1:]')\n%run a.py 'c d'\nprint(b)", "['c d']\n"),
        ("def f(a):\n    'Text.'\nf?", "Signature: f(a)\nType: function\nDocstring:\nText.\n"),
        ("!pip install -q pandas 'numpy>=1'\n%pip install -q sqlite3\npip install -q pillow\nprint(1)", "1\n"),
        ("%ls\nprint('''\n%time\n!ls''', (7\n%4\n!= 3))", "\n%time\n!ls False\n"),
        ("from IPython.display import HTML\ndisplay(HTML('<style>p {}</style>'))", ""),
        ("1 + 1", ""),
    ],
)
def test_notebook_code_passes_the_check_and_runs_alone_and_in_a_session(client, session, code, output):
    assert client.check(code).ok
    assert succeeded(client.run(code)).stdout == output
    assert succeeded(session.run(code)).stdout == output


def test_one_event_loop_lasts_across_steps(session):
    succeeded(session.run(DOUBLE + "task = asyncio.create_task(double(1))"))
    assert value_of(session, "asyncio.run(double(2))") == 4
    assert value_of(session, "import decimal\nfirst = asyncio.get_event_loop()\nawait task") == 2
    succeeded(session.run("await double(1)\ndecimal.setcontext(decimal.Context(prec=3))"))
    assert value_of(session, "await double(1)\nasyncio.get_running_loop() is first, decimal.getcontext().prec") == (
        True,
        3,
    )


def test_an_interrupted_await_does_not_go_on_in_a_later_step(session):
    succeeded(session.run("import asyncio; done = False; event = asyncio.Event()"))
    result = session.run("await event.wait()\ndone = True", timeout_seconds=0.3)
    assert (result.outcome, result.state_lost) == ("timeout", False)
    assert "await event.wait()" in result.stderr
    assert value_of(session, "event.set(); await asyncio.sleep(0.01); done") is False


def test_a_tool_can_end_a_step_that_awaits(session):
    answers = []
    session.add_tools({"final_answer": answers.append}, ends_step=True)
    assert succeeded(session.run(DOUBLE + "final_answer(await double(1)); print('late')")).stdout == ""
    assert answers == [2]
    if sys.version_info >= (3, 11):
        succeeded(session.run("async with asyncio.TaskGroup():\n    final_answer(3)"))
        assert answers == [2, 3]


def test_timing_keeps_variables_values_and_line_numbers(session):
    result = succeeded(session.run(DOUBLE + "%time a = sum([\n    await double(1),\n])\n%time a + 1"))
    assert (result.value, result.stdout.count("Wall time: ")) == (3, 2)
    assert "per loop" in succeeded(session.run("%%timeit -n 2 b = 1\na + b")).stdout
    result = session.run("# A comment.\n%%time\n%matplotlib inline\nb = 0\na / b")
    assert result.stderr.rpartition(", line ")[2].startswith("5, in <module>\n    a / b\n")


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("!pip install pandas no-such-package==1\nimport no_such_package", "`anvil env add no-such-package`"),
        ("import sys\n!{sys.executable} -m pip install nothing > /dev/null", "`anvil env add nothing`"),
        ("%pip install nothing", "`anvil env add nothing`"),
        ("files = !ls -l", "os.listdir()"),
        ("%%bash\nmake it's", "no process can be started"),
        ("%sql select 1", "%timeit"),
    ],
)
def test_what_cannot_run_says_what_to_do_instead(client, code, advice):
    result = client.run(code)
    assert result.outcome == "error" and advice in result.reason


def test_the_python_in_a_magic_is_checked(client):
    (denial,) = client.run("%matplotlib inline\n%time import socket").denials
    assert (denial.layer, denial.target, denial.line) == ("precheck", "socket", 2)


def test_libraries_do_not_believe_that_they_are_in_a_notebook(session):
    code = f"""import IPython.display; shell = get_ipython()
{PYPLOT}import pandas.io.formats.console as console, plotly.io, tqdm.auto, tqdm.notebook
plt.plot(list(tqdm.notebook.tqdm([1], disable=True)))
console.in_ipython_frontend(), plt.get_backend().lower(), "notebook" in str(tqdm.auto.tqdm.mro())"""
    assert value_of(session, code) == (False, "agg", False)


def test_an_ordinary_script_does_not_load_ipython_or_asyncio(client):
    assert client.run("import sys; print({'IPython', 'asyncio'} & set(sys.modules))").stdout == "set()\n"


def test_every_column_of_a_wide_table_is_shown(client):
    result = succeeded(client.run(WIDE + "print(df.head()); display(df); display(df.style.format('{:.3f}'))"))
    headers = [line.split() for line in result.stdout.splitlines() if "column" in line]
    assert headers == [[f"column_number_{n}" for n in range(30)]] * 3
    assert "29.000" in result.stdout


@pytest.mark.parametrize(
    ("code", "files"),
    [
        ("import plotly.graph_objects as go\ngo.Figure(go.Bar(y=[1])).show()", ["figure_1.html"]),
        ("import plotly.graph_objects as go\ngo.Figure(go.Bar(y=[1]))", ["figure_1.html"]),
        ("from PIL import Image\nImage.new('CMYK', (2, 2)).show()", ["figure_1.png"]),
        ("from PIL import Image\nImage.new('RGB', (2, 2))", ["figure_1.png"]),
        ("from matplotlib.figure import Figure\nf = Figure(); f.subplots(); f", ["figure_1.png"]),
        (PYPLOT + "plt.plot([1]); display(plt.gcf()); plt.show()", ["figure_1.png"]),
        (PYPLOT + "import IPython.display as d\nplt.plot([1]); plt.savefig('a.png'); d.Image('a.png')", ["a.png"]),
        ("class A:\n    def _repr_svg_(self): return '<svg/>'\nA()", ["figure_1.svg"]),
        ("class A:\n    def _repr_mimebundle_(self, **_): return {'text/html': '<script/>'}\nA()", ["figure_1.html"]),
    ],
)
def test_a_figure_that_is_shown_becomes_a_file(session, code, files):
    assert list(succeeded(session.run(code)).files) == files


def test_each_plot_starts_a_new_figure_and_a_shown_one_can_still_be_saved(session):
    result = succeeded(session.run(PYPLOT + "plt.plot([1, 2]); plt.show(); plt.savefig('a.png'); plt.plot([3, 1])"))
    assert result.files["a.png"] == result.files["figure_1.png"] != result.files["figure_2.png"]
    assert value_of(session, "plt.plot([5]); figure = plt.gcf(); len(plt.gca().lines)") == 1
    assert [len(session.run(code).figures) for code in ("pass", "figure", "figure.suptitle('a');")] == [0, 1, 1]


def test_a_tool_gets_a_figure_as_an_image(session):
    answers = []
    session.add_tools({"final_answer": answers.append}, ends_step=True)
    code = "plt.figure(figsize=(2, 1)); plt.plot([1]); plt.show(); final_answer({'chart': plt.gcf()})"
    assert list(succeeded(session.run(PYPLOT + code)).files) == ["figure_1.png"]
    assert answers[0]["chart"].size == (200, 100)


def test_files_saved_outside_the_output_are_named_once(client, session):
    code = """import os, pathlib, tempfile
home = pathlib.Path.home()
for name in ("reports", ".config"):
    (home / name).mkdir(exist_ok=True); (home / name / "a.csv").write_text("a")
tempfile.mkstemp(prefix="scratch"); pathlib.Path(tempfile.mkdtemp(), "b.csv").write_text("b")"""
    for result in (client.run(code), session.run(code)):
        (notice,) = succeeded(result).notices
        assert notice.endswith(("working directory: /tmp/reports/a.csv", "working directory: ~/reports/a.csv"))
    assert session.run(code).notices == []


@pytest.mark.skipif(not (os.path.isdir("/usr/share/fonts/truetype/wqy") or "CI" in os.environ), reason="no such font")
@pytest.mark.parametrize(
    "setup", ["", "plt.rcParams['font.sans-serif'] = ['SimHei']", "plt.rc('font', family='Meiryo')"]
)
@pytest.mark.parametrize("formula", ["", " $x^2$"])
def test_chinese_and_japanese_labels_are_drawn(client, setup, formula):
    code = f"for text in '销の', '润た':\n    plt.figure(figsize=(1, 1)).text(0, 0.5, text + '{formula}')"
    result = succeeded(client.run(f"{PYPLOT}{setup}\n{code}"))
    assert result.notices == []
    assert result.files["figure_1.png"] != result.files["figure_2.png"]


def test_characters_that_no_font_has_give_one_notice(session):
    code = PYPLOT + "plt.title('\U00031350\U00031351'); plt.xlabel('\U00031352 $x$')"
    (notice,) = succeeded(session.run(code)).notices
    assert "no font" in notice
    assert succeeded(session.run(code)).notices == []


WRITE = """import os
def write(path, text):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w") as file: file.write(text)
    os.utime(path, (0, 0)); os.utime(os.path.dirname(path) or ".", (0, 0))
"""


def test_an_edited_module_is_imported_again_even_with_the_same_size_and_time(session):
    succeeded(session.run(WRITE + "write('a.py', 'n = 1; old = 1'); write('b.py', 'from a import n'); import a, b"))
    assert value_of(session, "write('a.py', 'n = 2; new = 1'); import b; b.n, a.n, hasattr(a, 'old')") == (2, 2, False)
    assert value_of(session, "from b import n; n", files={"a.py": b"n = 3; new = 1"}) == 3
    assert value_of(session, "import importlib; write('a.py', 'n = 4'); importlib.reload(a).n") == 4
    assert value_of(session, "write('c.py', 'n = 5'); os.replace('c.py', 'a.py'); import a; a.n") == 5
    assert value_of(session, "write('d.py', 'n = 6'); import d; d.n") == 6
    assert "SyntaxError" in session.run("write('a.py', 'n = ('); import a").reason
    assert value_of(session, "before = a.n; write('a.py', 'n = 7'); import b; before, b.n") == (5, 7)


def test_a_module_that_did_not_change_keeps_its_state(session):
    files = {"a.py": b"items = []", "b.py": b"n = 1"}
    succeeded(session.run("import a, b; a.items.append(1)", files=files))
    assert value_of(session, "import a, b; a.items, b.n", files=files | {"b.py": b"n = 2"}) == ([1], 2)


@pytest.mark.parametrize("init", [{}, {"p/__init__.py": b""}, {"p/__init__.py": b"from .a import n"}])
def test_an_edited_module_of_a_package_is_imported_again(session, init):
    files = {"p/a.py": b"n = 1", "p/b.py": b"from . import a\nn = a.n", "p/c.py": b"n = 0", **init}
    succeeded(session.run("import p.a, p.b, p.c", files=files))
    assert value_of(session, "from p import b; b.n, p.c.n", files={"p/a.py": b"n = 2"}) == (2, 0)
    assert value_of(session, "import p; p.a.n, p.b.n", files={"p/a.py": b"n = 3"}) == (3, 3)


@pytest.mark.parametrize(
    "passes",
    [
        "import pytest; pytest.main(['-q']) == 0",
        "import unittest; unittest.main('test_a', exit=False).result.wasSuccessful()",
        "import unittest as u; u.TextTestRunner().run(u.defaultTestLoader.discover('.')).wasSuccessful()",
    ],
)
def test_tests_run_the_edited_code(session, passes):
    test = "import unittest\nfrom a import n\nclass Test(unittest.TestCase):\n    def test(self): assert n == {}"
    assert not value_of(session, WRITE + passes, files={"a.py": b"n = 1", "test_a.py": test.format(2).encode()})
    assert value_of(session, "write('a.py', 'n = 2')\n" + passes)
    assert not value_of(session, passes, files={"test_a.py": test.format(3).encode()})
    succeeded(session.run("%%writefile a.py\nn = 3"))
    assert value_of(session, passes)


def test_autoreload_updates_functions_and_instances_with_no_import(session):
    module = "def f(): return {0}\nclass A:\n    def g(self): return {0}"
    succeeded(session.run("%autoreload 2\nfrom a import f, A; a = A()", files={"a.py": module.format(1).encode()}))
    assert "a was not reloaded" in session.run("pass", files={"a.py": b"("}).stderr
    assert succeeded(session.run("f()")).value == 1
    assert value_of(session, "f(), a.g()", files={"a.py": module.format(2).encode()}) == (2, 2)


def test_the_largest_value_and_notices_fit_in_a_workers_message(session):
    code = "import os\nfor n in range(9): open(os.path.expanduser(f'~/{n}' + '😀' * 60), 'w').close()\n'😀' * 9999"
    result = succeeded(session.run(code))
    assert (len(result.value), len(result.notices)) == (9999, 1)


def value_text(code, directory, *, show_value=True):
    """Runs `code` as a worker would, but with no jail."""
    driver = f"""import sys, json
from _anvil import figures, notebook, script
notebook.install(); figures.set_output_directory({str(directory)!r}); script.prepare("a.py", [])
print(json.dumps(vars(script.run({code!r}, "a.py", show_value={show_value}))))"""
    environment = {"PYTHONPATH": str(GUEST), "TMPDIR": str(directory), "MPLBACKEND": "Agg"}
    end = json.loads(subprocess.check_output([sys.executable, "-B", "-c", driver], cwd=directory, env=environment))
    assert end["exit_code"] == 0
    return end["value_text"]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("a = 'é;'; a  # ;", "'é;'"),
        ("0", "0"),
        ("a = 1", ""),
        ("None", ""),
        ("('é',\n 1) ;  # Hidden.", ""),
        ("if True:\n    1", ""),
        ("%matplotlib inline\n" + DOUBLE + "await double(2)", "4"),
        ("class A:\n    def __repr__(self): raise SystemExit\nA()", "<A object that cannot be shown: SystemExit>"),
        ("class A:\n    def __repr__(self): return '\\ud800'\nA()", "\\ud800"),
        ("import pandas\npandas.DataFrame({'a': [0.5]}).style.format('{:.0%}')", "   a\n0  50%"),
    ],
)
def test_only_a_final_expression_is_shown(tmp_path, code, text):
    assert value_text(code, tmp_path) == text


def test_the_last_value_is_bounded_and_is_shown_only_on_request(tmp_path):
    text = value_text("list(range(1_000_000))", tmp_path)
    assert len(text) == 4000 and text.startswith("[0, 1, ") and text.endswith(" 999999]")
    assert value_text(WIDE + "df.head()", tmp_path).count("column_number_") == 30
    assert value_text("1", tmp_path, show_value=False) == ""


PYTHON_LINES = [
    "a = 7 % 4",
    "a = (7\n%b\n!= 3)",
    "a = 7 \\\n%b",
    "a = '''\n%time b\n!ls\n%%time\nb?\n'''",
    "a = 'x \\\n!ls'",
    "a = [  # it's (\n  '?', f'{a!r}%',\n\n]",
    "a %= b; a != b",
    "# %time ''' (",
    "pip = install",
    "",
]
MAGIC_LINES = ["%ls", "!echo it's (", "a, b = !ls", "a['b'] = %pwd", "a.b?", "??a", "%time f(\n1\n)", "!a \\\n  b"]


@pytest.mark.parametrize("seed", range(5))
def test_rewriting_changes_only_magics_and_keeps_line_numbers(seed):
    rewrite = runpy.run_path(str(GUEST / "_anvil/magic_syntax.py"))["rewrite"]
    generator = random.Random(seed)
    for _ in range(100):
        source = plain = ""
        magic_lines = []
        for piece in generator.choices(PYTHON_LINES + MAGIC_LINES, k=8):
            header = generator.choice(["", "if a:\n\tpass\n\t"])
            if piece in MAGIC_LINES:
                magic_lines.append((source + header).count("\n") + 1)
            source += f"{header}{piece}\n"
            plain += header + ("pass" + "\n" * piece.count("\n") if piece in MAGIC_LINES else piece) + "\n"
        rewritten = rewrite(source.replace("\n", generator.choice(["\n", "\r\n"])))
        ast.parse(rewritten)
        pairs = enumerate(zip(rewritten.split("\n"), plain.split("\n"), strict=True), 1)
        assert [number for number, (new, old) in pairs if new.strip() != old.strip()] == magic_lines, source
