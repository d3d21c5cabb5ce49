//! Times the review of a workbook with 100,000 formulas, all of which an edit reaches.

use std::{path::Path, time::Instant};

use nix::sys::resource::{UsageWho, getrusage};

use crate::support::diffs::DiffDir;

const WRITE_WORKBOOKS: &str = r#"
import xlsxwriter
for name, rate in (("old.xlsx", 1.0), ("new.xlsx", 1.1)):
    with xlsxwriter.Workbook(name, {"constant_memory": True}) as book:
        orders, prices, totals = (book.add_worksheet(title) for title in ("Orders", "Prices", "Totals"))
        prices.write_row(0, 0, ["sku", "price", "weight"])
        orders.write_row(0, 0, ["sku", "qty", "price", "weight", "amount", "share", "repeats"])
        for n in range(2, 20_002):
            prices.write_row(n - 1, 0, [f"S{n}", round((n % 97 + 1) * rate, 2), n % 13])
            orders.write_row(n - 1, 0, [
                f"S{n * 7919 % 20_000 + 2}", n % 9 + 1, f"=VLOOKUP(A{n},Prices!$A$2:$C$20001,2,FALSE)",
                f"=INDEX(Prices!B:B,MATCH(A{n},Prices!A:A,0))", f"=B{n}*C{n}", f"=E{n}/SUM($E$2:$E$20001)",
                f"=SUMIF(A:A,A{n},E:E)",
            ])
        totals.write(0, 0, "=SUM(Orders!E:E)")
"#;

pub fn measure(_: &Path) -> bool {
    let dir = DiffDir::new();
    dir.python(WRITE_WORKBOOKS);
    let started = Instant::now();
    let output = dir.run(&["old.xlsx", "new.xlsx", "--json"]);
    let seconds = started.elapsed().as_secs_f64();
    let peak_mb = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() as f64 / 1024.0;
    let diff = output.json();
    let (changed, uncalculated) = (diff["results_changed"].as_u64().unwrap(), &diff["uncalculated"]);
    println!(
        "100,001 formulas: {seconds:.2} s and {peak_mb:.0} MB; {changed} results changed, uncalculated {uncalculated}"
    );
    seconds < 5.0 && peak_mb < 1024.0 && changed > 80_000 && *uncalculated == serde_json::json!([])
}
