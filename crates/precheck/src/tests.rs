//! Checks that refused code is found, and that honest code is not.

use anvil_policy::{Refusal, Roots, load_profiles};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use crate::{History, PrecheckPolicy, PrecheckReport, PrecheckRequest, check};

fn report(profile: &str, source: &str) -> PrecheckReport {
    static PROFILES: std::sync::LazyLock<Vec<std::sync::Arc<anvil_policy::Profile>>> =
        std::sync::LazyLock::new(|| load_profiles(None).unwrap());
    let profile = PROFILES.iter().find(|candidate| candidate.name == profile).unwrap();
    let (roots, imports) = (
        Roots::new(&[], &profile.files, anvil_policy::Layout::default_for(anvil_policy::Isolation::Full)),
        profile.imports.table(false, false),
    );
    let request =
        PrecheckRequest { source: source.into(), local_modules: ["mine".into()].into(), history: History::default() };
    check(&request, &PrecheckPolicy { roots, imports, may_eval: false, may_start_processes: false }, |report| report)
}

fn findings(profile: &str, source: &str) -> String {
    let show = |finding: &Refusal| format!("{:?} {}", finding.rule, finding.target);
    report(profile, source).findings.iter().map(show).collect::<Vec<_>>().join("; ")
}

#[test]
fn an_import_is_early_unless_it_is_conditional_or_the_script_may_have_configured_it() {
    let early = |source: &str| report("default", source).imports.early.join(" ");
    assert_eq!(early("import a.b as c, d\nfrom e.f import g, h\nimport d"), "a.b d e.f.g e.f.h");
    assert_eq!(early("if x:\n import a\ndef f():\n import b\ntry:\n import c\nexcept: pass\nimport d"), "d");
    for harmless in ["x = m.f()", "print(m.x)", "x = m.f(); x['a'] = 1", "m = {}; m.clear()", "m.x"] {
        assert_eq!(early(&format!("import m\n{harmless}\nimport a")), "m a", "{harmless}");
    }
    assert_eq!(
        early("import warnings as w, matplotlib\nw.simplefilter('ignore'); matplotlib.use('Agg')\nimport a"),
        "warnings matplotlib a"
    );
    for change in [
        "os.environ['A'] = '1'",
        "old = os.environ.setdefault('A', '1')",
        "os.chdir('b')",
        "os.flag = 1",
        "os.flags['a'] += 1",
        "del os.flag",
        "os.a().b(1)",
        "setattr(os, 'flag', 1)",
        "alias = os; alias.flag = 1",
        "def f():\n os.putenv('A', '1')",
    ] {
        assert_eq!(early(&format!("import os\n{change}\nimport a")), "os", "{change}");
        assert_eq!(early(&format!("import os, a\n{change}")), "os a", "{change}");
    }
    assert_eq!(early("%env A=1\nimport a"), "");
}

#[test]
fn the_report_says_whether_it_has_seen_every_import() {
    let imports = report("default", "import os.path\ndef f():\n from a.b import c").imports;
    assert_eq!((Vec::from_iter(imports.libraries), imports.may_import_others), (vec!["a".into(), "os".into()], false));
    for source in
        ["exec(x)", "from importlib import import_module as f; f(x)", "import pickle; pickle.load(x)", "%run a"]
    {
        assert!(report("default", source).imports.may_import_others, "{source}");
    }
}

const REFUSED: &[(&str, &str)] = &[
    ("import socket", "NetworkImport socket"),
    ("from urllib import request, parse", "NetworkImport urllib.request"),
    ("from subprocess import run, PIPE", "ProcessImport subprocess"),
    ("import importlib; importlib.import_module('sock' + 'et')", "NetworkImport socket"),
    ("import os as o; o.fork()", "Process os.fork"),
    ("from os import system as s; s('x')", "Process os.system"),
    ("import os; f = os.execv; f('x', [])", "Process os.execv"),
    ("import os; getattr(os, 'fork')()", "Process os.fork"),
    ("import posix; posix.fork()", "Process os.fork"),
    ("def f(): later.popen('x')\nimport os as later", "Process os.popen"),
    ("import concurrent.futures as c; c.ProcessPoolExecutor()", "Process concurrent.futures.ProcessPoolExecutor"),
    ("list(map(eval, ['1']))", "Eval eval"),
    ("ｅｖａｌ('1')", "Eval eval"),
    ("import builtins; builtins.exec('1')", "Eval exec"),
    ("__builtins__.__dict__['compile']", "Eval compile"),
    ("f'{1:{eval(\"2\")}}'", "Eval eval"),
    ("class A:\n  def eval(self): return eval('1')", "Eval eval"),
    ("__import__('math')", "DynamicImport __import__"),
    ("().__class__.__base__", "Traversal __base__"),
    ("getattr(print, '__glo' 'bals__')", "Traversal __globals__"),
    ("p = '/etc/passwd'; open(p)", "Read /etc/passwd"),
    ("q = 'a'; q = b'/etc/passwd'; open(q, mode='rb')", "Read /etc/passwd"),
    ("from pathlib import Path; (Path('/etc') / 'passwd').read_text()", "Read /etc/passwd"),
    ("from pathlib import Path; Path('..', 'x').open('a')", "Write /anvil/x"),
    ("import os; D = '/data'\ndef f(): open(os.path.join(D, f'{D}/x'), 'w')", "Write /data/x"),
    ("import pandas as pd; pd.read_csv(filepath_or_buffer='/a').to_csv('/b')", "Read /a; Write /b"),
    ("import shutil; shutil.copy('/usr/lib/a', '/usr/lib/b')", "Write /usr/lib/b"),
    ("try: pass\nexcept ValueError: open('/a')", "Read /a"),
    ("try: open('/a')\nexcept ValueError: pass", "Read /a"),
    ("try: open('/a', 'w')\nexcept Exception: pass", "Write /a"),
    ("open('/mnt/database'); open('/mnt/data/../x')", "Read /mnt/database; Read /mnt/x"),
    ("figure.savefig('/c.png'); book.save('../../c.xlsx')", "Write /c.png; Write /c.xlsx"),
];

const HONEST: &[&str] = &[
    "raise ValueError('Required columns missing')",
    "print('/', '///'.split('/'), d + '/*.json', '/etc/passwd'.upper())",
    "import re; re.compile('x'); df.eval('a + b'); model.eval(); model.compile()",
    "def f(eval, *exec, **compile): return eval, exec, compile",
    "def g():\n  for eval in 'ab': print(eval)",
    "print([exec for exec in 'ab'], lambda compile: compile)",
    "def h():\n  try: pass\n  except OSError as eval: print(eval)",
    "def i(x):\n  match x:\n    case [exec, *eval]: print(exec, eval)",
    "def j():\n  from re import compile\n  compile('x')",
    "class A(B):\n  def __init__(self): super().__init__(); self._x = self.__class__.__name__, self.__dict__",
    "class Wheel:\n  def turn(self): self.f_back = 1; return self.f_back",
    "r = '/etc/passwd'; r = 'data.csv'; open(r)",
    "s = '/etc/passwd'\nif x: s = 'data.csv'\nopen(s)",
    "t = '/etc/passwd'\ndef k(t): open(t)",
    "u = '/etc'; u += '/../tmp/x'; open(u)",
    "v = '/x'\ndef m():\n  global v; v = 'x'\nm(); open(v)",
    "open('/tmp/x', 'w'); open('sub/../x'); open('/dev/null', 'w'); open('/proc/self/status'); open(0)",
    "import os; os.path.exists('/maybe') and open('/maybe/x'); os.makedirs('/tmp', exist_ok=True)",
    "import os; os.makedirs('/mnt/data', exist_ok=True); open('/mnt/data/x', 'w'); open('/proc/meminfo')",
    "import tarfile; tarfile.open('/usr/lib/x.tar', 'r:xz')",
    "import urllib.parse, http, asyncio, ctypes; from multiprocessing.pool import ThreadPool",
    "from concurrent.futures import ProcessPoolExecutor as Unused, ThreadPoolExecutor",
    "store.save('/users/1'); text.replace('/a', '/b'); items.remove('/a'); browser.open('/login')",
    "type Pair[T] = tuple[T, T]; print(f'{'nested'}')",
];

#[test]
fn refused_code_is_named() {
    for (source, expected) in REFUSED {
        assert_eq!(findings("default", source), *expected, "{source}");
    }
    assert_eq!(findings("default", "from os import *; fork()"), "Process os.fork");
    for use_of_socket in ["socket.AF_INET", "socket.gethostbyname('a')", "socket.gethostname(); socket.socket()"] {
        assert_eq!(findings("default", &format!("import socket; {use_of_socket}")), "NetworkImport socket");
    }
    assert_eq!(findings("strict", "import socket; socket.gethostname()"), "NetworkImport socket");
    assert_eq!(findings("default", "try: pass\nexcept OSError: pass\nelse: open('/a')"), "Read /a");
    assert_eq!(findings("default", "eval = eval; eval('1')"), "Eval eval");
}

#[test]
fn honest_code_passes() {
    let whole_scripts = [
        "from re import *; compile('x')",
        "def open(path): pass\nopen('/login')",
        "eval = 3; print(eval)",
        "import socket; print(socket.gethostbyname(socket.gethostname()), socket.inet_pton(socket.AF_INET, 'x'))",
        "import socket as s\ndef f(): return s.gethostname()",
        "from socket import gethostname; from http.client import responses",
        "try: open('/no/such')\nexcept (KeyError, FileNotFoundError): pass",
        "try:\n  with a: open('/no/such')\nexcept: pass",
        "import os\nwith suppress(OSError): os.remove('/no/such')",
        "def load(): return open('/no/such')\ntry: load()\nexcept OSError: pass",
        "import pathlib; pathlib.Path('/no/such').unlink(missing_ok=True)",
        "import os; os.chdir('sub'); open('../x')",
        "from unittest import mock\nwith mock.patch('builtins.open'): open('/fake')",
        "class Api:\n  def to_json(self, route): pass\nApi().to_json('/users')",
    ];
    for source in HONEST.iter().chain(&whole_scripts) {
        assert_eq!(findings("default", source), "", "{source}");
    }
}

#[test]
fn the_strict_profile_has_a_short_list_and_one_writable_directory() {
    assert_eq!(
        findings("strict", "import pandas.io, mine, os.path; from os import path; open('artifacts/x', 'w')"),
        ""
    );
    assert_eq!(findings("strict", "from sklearn.svm import A, B"), "UnlistedImport sklearn");
    assert_eq!(findings("strict", "open('/mnt/data/x'); open('/mnt/data/x', 'w')"), "Write /anvil/work/x");
    assert_eq!(findings("strict", "open('x'); open('x', 'r+')"), "Write /anvil/work/x");
}

#[test]
fn a_module_is_needed_only_if_nothing_else_could_provide_it_or_cope_without_it() {
    let needs =
        |source| report("default", source).required_modules.into_iter().map(|need| need.target).collect::<Vec<_>>();
    let source = "import a.b, mine\nfrom c import d, e\ntry: import f\nexcept: pass\ndef g():\n import h";
    assert_eq!(needs(source), ["a", "c"]);
    assert!(needs("open('a.py', 'w'); import a").is_empty() && needs("sys.path.append('x'); import a").is_empty());
}

/// Notebook syntax that leaves the lines after it as Python.
const MAGICS: &[&str] = &[
    "%matplotlib inline",
    "%config InlineBackend.figure_format = 'retina'",
    "!echo it's (not Python é",
    "!pip install -q a \\\n  b>=1",
    "pip install a==1.2.3",
    "files = !ls",
    "here = %pwd",
    "%time total = sum(\n  [1, 2]\n)",
    "%time for n in range(3): print(n)",
    "best = %timeit -o -n 10 -r3 sum([])",
    "if x:\n  # why\n  %time f()\n  !ls",
    "%%time",
    "%%timeit -n 1 a = 1",
    "%%capture out",
    "df.head?",
    "??len",
    "text = '''\n%%writefile a\n'''; rest = (7\n%len(text)\n!= 1)",
    "await f()",
    "from IPython.display import display",
];

#[test]
fn the_python_in_a_magic_is_checked() {
    for (source, column) in
        [("%time eval('1')", 7), ("t = %timeit -n 1 -o eval('1')", 21), ("%%timeit eval('1')\n1", 10)]
    {
        assert_eq!(findings("default", source), "Eval eval", "{source}");
        assert_eq!(report("default", source).findings[0].column, Some(column), "{source}");
    }
    assert_eq!(findings("default", "%time for n in 'a': eval(n)"), "Eval eval");
    assert_eq!(findings("default", "%%writefile notes.txt\nimport socket\nit's text"), "");
    assert_eq!(findings("default", "%cd sub\nopen('../x', 'w')"), "");
    for source in ["%time def (", "x = y?", "% 3", "/f 1", "%ls\ndef ("] {
        assert!(findings("default", source).starts_with("Syntax"), "{source}");
    }
}

#[test]
fn pip_and_the_stand_in_for_ipython_answer_for_their_own_modules() {
    let needs = report("default", "import IPython.display, a\n!pip install b\nimport b").required_modules;
    assert_eq!(Vec::from_iter(needs.iter().map(|need| &need.target)), ["a"]);
}

/// Asserts that `refused` gets the same finding among other code as alone, on the line that it has moved to.
fn assert_found_in_place(before: &[&str], (refused, expected): (&str, &str), after: &[&str], line_end: &str) {
    let source = [before, &[refused], after].concat().join("\n").replace('\n', line_end);
    assert_eq!(findings("default", &source), expected);
    let lines_before: usize = before.iter().map(|code| code.lines().count()).sum();
    let (alone, among) = (&report("default", refused).findings[0], &report("default", &source).findings[0]);
    assert_eq!((among.line, among.column), (alone.line.map(|line| line + lines_before as u32), alone.column));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_finding_keeps_its_place_among_honest_code(
        before in vec(select(HONEST), 0..6),
        (refused, expected) in select(REFUSED),
        after in vec(select(HONEST), 0..6),
        line_end in select(&["\n", "\r\n", "\r"]),
    ) {
        assert_found_in_place(&before, (refused, expected), &after, line_end);
    }

    #[test]
    fn a_finding_keeps_its_place_among_magics(
        before in vec(select(MAGICS), 1..6),
        (refused, expected) in select(REFUSED),
        after in vec(select(MAGICS), 0..6),
        line_end in select(&["\n", "\r\n"]),
    ) {
        assert_found_in_place(&before, (refused, expected), &after, line_end);
    }

    #[test]
    fn broken_magics_get_findings_within_the_text(
        pieces in vec((select(MAGICS), any::<prop::sample::Index>(), "[ (%!?'\\\\\né\u{a0}=-]{0,3}"), 1..5),
    ) {
        let cut = |(source, at, junk): (&str, prop::sample::Index, String)| {
            source[..source.floor_char_boundary(at.index(source.len() + 1))].to_owned() + &junk
        };
        let source: String = pieces.into_iter().map(cut).collect();
        for finding in report("default", &source).findings {
            prop_assert!(finding.line.unwrap() as usize <= source.split('\n').count());
        }
    }

    #[test]
    fn broken_code_gets_findings_within_the_text(
        pieces in vec((select(REFUSED), any::<prop::sample::Index>(), "[ ()'\"{}\\\\\n\t\0é😀:=]{0,3}"), 1..5),
    ) {
        let cut = |((source, _), at, junk): ((&str, _), prop::sample::Index, String)| {
            source[..source.floor_char_boundary(at.index(source.len() + 1))].to_owned() + &junk
        };
        let source: String = pieces.into_iter().map(cut).collect();
        for finding in report("default", &source).findings {
            let line = source.split('\n').nth(finding.line.unwrap() as usize - 1).unwrap();
            prop_assert!(finding.column.unwrap() as usize <= line.chars().count() + 1);
        }
    }
}
