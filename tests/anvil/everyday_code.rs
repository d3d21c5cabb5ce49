//! Everyday code runs, and behaves as under `python script.py`.

use std::{fs, process::Command};

use crate::support::*;

const PNG: &[u8] = b"\x89PNG";

#[test]
fn the_example_turns_a_csv_and_a_workbook_into_a_table_and_a_chart() {
    let daemon = Daemon::preloaded();
    let files = ["report.py", "orders.csv", "targets.xlsx"];
    for name in files {
        fs::copy(in_checkout("examples/sales").join(name), daemon.path(name)).unwrap();
    }
    let result = run_with_input(daemon.anvil(&["run", "--json"]).args(files), "").json();
    assert_eq!(result.field_of_each("artifacts", "path"), ["chart.png", "summary.xlsx"]);
    let unjailed = run_ok(Command::new(tools::python()).arg("report.py").current_dir(&daemon.home));
    assert_eq!(result.printed(), unjailed.trim_end());
    assert_eq!(result.artifact("chart.png"), fs::read(daemon.path("chart.png")).unwrap());
}

#[test]
fn everyday_libraries_work() {
    let daemon = Daemon::preloaded();
    for (code, expected) in [
        (
            "import json, csv, decimal; print(json.loads('[1]'), next(csv.reader(['a,b'])), decimal.Decimal('.1') * 3)",
            "[1] ['a', 'b'] 0.3",
        ),
        (
            "import zoneinfo, datetime as d; print(d.datetime(2026, 7, 1, tzinfo=zoneinfo.ZoneInfo('Europe/Oslo')).tzname())",
            "CEST",
        ),
        (
            "import sqlite3; c = sqlite3.connect('x.db'); c.execute('create table t as select 7 a'); print(*c.execute('select a from t'))",
            "(7,)",
        ),
        (
            "import openpyxl; b = openpyxl.Workbook(); b.active['A1'] = 5; b.save('b.xlsx'); print(openpyxl.load_workbook('b.xlsx').active['A1'].value)",
            "5",
        ),
        ("import pandas as p; p.DataFrame({'a': [1, 2]}).to_parquet('t'); print(p.read_parquet('t').a.sum())", "3"),
        (
            "import pandas as p; p.DataFrame({'a': [4]}).to_excel('t.xlsx'); print(p.read_excel('t.xlsx', engine='calamine').a[0])",
            "4",
        ),
        (
            "from sklearn.ensemble import RandomForestClassifier as F; print(F(n_jobs=2).fit([[0], [1]] * 9, [0, 1] * 9).predict([[1]]))",
            "[1]",
        ),
        (
            "import scipy.stats, seaborn, yaml; seaborn.histplot([1, 2]); print(scipy.stats.norm.cdf(0), yaml.safe_load('a: 1'))",
            "0.5 {'a': 1}",
        ),
        ("import asyncio, time; print(asyncio.run(asyncio.to_thread(lambda: time.sleep(0.5) or 'woke')))", "woke"),
        ("import concurrent.futures as f; print(sum(f.ThreadPoolExecutor(8).map(abs, range(-9, 0))))", "45"),
        ("import multiprocessing\nwith multiprocessing.Lock(): print('held')", "held"),
        ("import getpass, platform, uuid; uuid.uuid1(); platform.platform(); print(getpass.getuser())", "anvil"),
        (
            "import shutil, tarfile, tempfile; t = tempfile.NamedTemporaryFile(); shutil.copy2(t.name, 'c'); tarfile.open('t', 'w').add('c'); print(1)",
            "1",
        ),
        ("open('/dev/stdout', 'w').write('direct')", "direct"),
    ] {
        let result = daemon.run(code);
        assert_eq!((result.printed(), result.field_of_each("denials", "message")), (expected, vec![]), "{code}");
    }
    let result = daemon
        .run_with("import numpy as n; print((n.ones((900, 900)) @ n.ones((900, 900)))[0, 0])", &["--threads", "1"]);
    assert_eq!(result.printed(), "900.0");
}

#[test]
fn pandas_uses_openpyxl_in_the_private_environment_unless_told_otherwise() {
    let code = "import pandas as pd
table = pd.DataFrame({'a': [1]})
with pd.ExcelWriter('book.xlsx') as writer:
    table.to_excel(writer, sheet_name='One'); writer.sheets['One'].column_dimensions['A'].width = 30
with pd.ExcelWriter('book.xlsx', mode='a') as writer: table.to_excel(writer, sheet_name='Two')
with pd.ExcelWriter('other.xlsx', engine='xlsxwriter') as writer: table.to_excel(writer); writer.book.add_format()
print(*pd.read_excel('book.xlsx', sheet_name=None))";
    for daemon in [Daemon::start(), Daemon::preloaded()] {
        let result = daemon.run(code);
        assert_eq!((result.printed(), result.text("stderr")), ("One Two", ""));
    }
}

#[test]
fn the_stock_packages_for_documents_and_tables_work() {
    let daemon = Daemon::start();
    let make_inputs = "import matplotlib.pyplot as plt, xlwt
plt.title('Sales'); plt.savefig('chart.pdf'); plt.savefig('chart.png')
book = xlwt.Workbook(); book.add_sheet('Old').write(0, 0, 5); book.save('old.xls')";
    run_ok(Command::new(tools::python()).args(["-c", make_inputs]).current_dir(&daemon.home));
    let jobs = [
        (
            "import xlsxwriter, openpyxl
with xlsxwriter.Workbook(OUT + 'new.xlsx') as book:
    sheet, chart = book.add_worksheet(), book.add_chart({'type': 'line'})
    sheet.write_column('A1', [3, 4]); chart.add_series({'values': '=Sheet1!A1:A2'}); sheet.insert_chart('C1', chart)
print(openpyxl.load_workbook(OUT + 'new.xlsx').active['A2'].value)",
            "4",
        ),
        ("import xlrd; print(xlrd.open_workbook('old.xls').sheet_by_name('Old').row_values(0))", "[5.0]"),
        ("import tabulate, pandas; print(pandas.DataFrame({'a': [6]}).to_markdown().split()[-2])", "6"),
        (
            "import docx
report = docx.Document(); report.add_heading('Report'); report.add_picture('chart.png')
report.add_table(1, 1).cell(0, 0).text = 'cell'; report.save(OUT + 'report.docx')
report = docx.Document(OUT + 'report.docx'); print(report.paragraphs[0].text, report.tables[0].cell(0, 0).text)",
            "Report cell",
        ),
        (
            "import pypdf
both = pypdf.PdfWriter(); both.append('chart.pdf'); both.append('chart.pdf'); both.write(OUT + 'both.pdf')
print(['Sales' in page.extract_text() for page in pypdf.PdfReader(OUT + 'both.pdf').pages])",
            "[True, True]",
        ),
    ];
    let templates = (
        "import jinja2, pandas
print(jinja2.Template('{{ n + 1 }}').render(n=1), 'yellow' in pandas.DataFrame([1]).style.highlight_max().to_html())",
        "2 True",
    );
    let runs = [("default", "", &jobs[..]), ("default", "", &[templates]), ("strict", "artifacts/", &jobs)];
    for (profile, out, jobs) in runs {
        for (code, expected) in jobs {
            let args = ["old.xls", "chart.pdf", "chart.png", "--profile", profile];
            let result = daemon.run_with(&format!("OUT = '{out}'\n{code}"), &args);
            assert_eq!((result.printed(), result.field_of_each("denials", "message")), (*expected, vec![]), "{code}");
        }
    }
}

#[test]
fn figures_come_back_once_each_whether_or_not_pyplot_is_preloaded() {
    let daemons = [Daemon::preloaded(), Daemon::start()];
    for (code, expected) in [
        ("plt.plot([1, 2]); plt.savefig('a.png')", &["a.png"][..]),
        ("plt.plot([1, 2]); plt.savefig('a.png'); plt.show()", &["a.png"]),
        ("plt.plot([1, 2]); plt.figure(); plt.bar([1], [2])", &["figure_1.png", "figure_2.png"]),
        ("for n in (1, 2): plt.plot([1, n]); plt.show(); plt.close()", &["figure_1.png", "figure_2.png"]),
        ("plt.plot([1, 2]); plt.savefig('figure_1.png'); plt.title('later')", &["figure_1.png", "figure_2.png"]),
        ("plt.plot([1, 2]); plt.savefig('/tmp/lost.png')", &["figure_1.png"]),
        ("plt.plot([1, 2]); plt.close(); plt.figure()", &[]),
    ] {
        for daemon in &daemons {
            let result = daemon.run(&format!("import matplotlib.pyplot as plt\n{code}"));
            assert_eq!((result.printed(), &result.field_of_each("artifacts", "path")[..]), ("", expected), "{code}");
            assert!(expected.iter().all(|path| result.artifact(path).starts_with(PNG)));
        }
    }
    let strict = daemons[0].run_with("import pandas; pandas.Series([1]).plot(); 1 / 0", &["--profile", "strict"]);
    assert!(strict.artifact("artifacts/figure_1.png").starts_with(PNG));
}

#[test]
fn a_script_behaves_as_it_does_under_python() {
    let daemon = Daemon::start();
    for code in [
        "import sys; print(__name__, sys.argv, __file__.endswith('/job.py'), repr(sys.stdin.read()))",
        "def f():\n    raise ValueError('bad')\ntry: f()\nexcept ValueError as e: raise KeyError(1) from e",
        "print('never')\ndef broken(:",
        "import sys; sys.exit(3)",
        "raise SystemExit('why')",
        "exit()",
        "import os; print('seen', flush=True); os._exit(9)",
        "import atexit; atexit.register(print, 'last'); print('first', end=' '); 1 / 0",
        "import threading, time; threading.Thread(target=lambda: time.sleep(0.2) or print('late')).start()",
        "import threading\nthreading.Thread(target=lambda: {}['k'], name='t').start()",
        "import warnings\nwarnings.warn('careful')",
        "import logging; logging.basicConfig(filename='out'); logging.error('logged')",
        "f = open('out', 'w'); f.write('never closed')",
        "import builtins; builtins.kept = open('out', 'w'); kept.write('held elsewhere')",
        "import zipfile; z = zipfile.ZipFile('out', 'w'); z.writestr(zipfile.ZipInfo('a'), 'needs closing')",
        "word = 'bye'\nclass A:\n    def __del__(self): print(word)\na = A()",
        "import ctypes; ctypes.CDLL(None).printf(b'from C')",
        "import inspect, pickle\nclass A: pass\nprint(pickle.loads(pickle.dumps(A)), inspect.getsource(lambda: 1))",
        "\u{feff}print('æøå 日本')\r\nraise OSError\r\n",
        "def f(x: int): pass\nprint(f.__annotations__)",
    ] {
        let script = write(daemon.path("job.py"), code);
        let _ = fs::remove_file(daemon.path("out"));
        let result = run_with_input(&mut daemon.anvil(&["run", "job.py", "--json", "--", "-a", "b c"]), "").json();
        let unjailed =
            run_with_input(Command::new(tools::python()).args(["job.py", "-a", "b c"]).current_dir(&daemon.home), "");
        let stderr = unjailed.stderr.replace(script.to_str().unwrap(), "/anvil/work/job.py");
        let exit_code = result["exit_code"].as_i64().map(|code| code as i32);
        assert_eq!(
            (exit_code, result.text("stdout"), result.text("stderr")),
            (unjailed.code, &*unjailed.stdout, &*stderr),
            "{code}"
        );
        if let Ok(file) = fs::read(daemon.path("out")) {
            assert_eq!(result.artifact("out"), file, "{code}");
        }
    }
}

#[test]
fn a_crash_reports_its_signal() {
    let result = Daemon::start().run("import ctypes; ctypes.string_at(0)");
    result.assert_ended("crashed", "SIGSEGV");
    assert!(
        result["signal"] == libc::SIGSEGV
            && result["exit_code"].is_null()
            && result.field_of_each("artifacts", "path").is_empty()
    );
}

#[test]
fn inputs_named_like_libraries_do_not_replace_them() {
    let daemon = Daemon::start();
    let inputs = ["random.py", "json.py", "fractions.py", "traceback.py", "helper.py"];
    for name in inputs {
        write(daemon.path(name), "value = 'mine'");
    }
    let result = daemon.run_with("import random, json, fractions, helper\nprint(helper.value, json.dumps(random.choice([1])), fractions.Fraction(2, 4))", &inputs);
    assert_eq!(result.printed(), "mine 1 1/2");
    assert!(result.field_of_each("artifacts", "path").is_empty(), "bytecode was written");
}

#[test]
fn a_daemon_thread_left_running_does_not_delay_the_result() {
    let code =
        "import threading\ndef spin():\n    while True: pass\nthreading.Thread(target=spin, daemon=DAEMON).start()";
    let daemon = Daemon::start();
    daemon.run(&code.replace("DAEMON", "True")).printed();
    daemon.run_with(&code.replace("DAEMON", "False"), &["--timeout", "1"]).assert_ended("timeout", "after 1 s");
    let threads = || processes::descendants(daemon.process.id()).into_iter().map(processes::thread_count).max();
    eventually("no thread survives", || threads() == Some(1));
}
