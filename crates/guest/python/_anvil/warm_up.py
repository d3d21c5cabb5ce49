"""Uses the libraries' common paths once in the template, so that no run pays for their lazy imports and caches."""

import contextlib
import io
import sys
import tempfile

_TABLE = "day,kind,name,count,cost\n" + "".join(
    f"2020-0{n % 3 + 1}-1{n},{'ab'[n % 2]},x {n},{n},{n / 4}\n" for n in range(9)
)


def tables() -> None:
    pandas = sys.modules.get("pandas")
    if not pandas:
        return
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        pandas.read_csv(io.StringIO(_TABLE), parse_dates=["day"]).to_csv(file.name, index=False)
        table = pandas.read_csv(file.name)
    table["year"] = pandas.to_datetime(table["day"]).dt.year
    table["rate"] = (table["cost"] * 2 / table["count"]).fillna(0).round(1)
    table["name"] = table["name"].str.lower().str.replace(" ", "")
    groups = table.groupby("kind")
    results = [
        table.dropna().merge(table, on="kind").sort_values(["kind", "cost_x"]).reset_index(),
        table.loc[(table["cost"] >= 1) | table["kind"].isin(["a"]), ["name", "cost"]].head(),
        pandas.concat([table, table]).drop_duplicates().set_index("name").rename(columns=str.title),
        table.describe(),
        table["kind"].value_counts(),
        table["count"].apply(str).astype(float).cumsum(),
        table.pivot_table("cost", "kind", "year"),
        groups.agg({"count": ["sum", "max"], "cost": "mean"}),
        groups["cost"].transform("mean"),
        table.groupby(["kind", "year"]).size(),
    ]
    for result in results:
        str(result)
        result.to_csv(io.StringIO())


def workbooks() -> None:
    pandas = sys.modules.get("pandas")
    if pandas and "openpyxl" in sys.modules:
        workbook = io.BytesIO()
        pandas.DataFrame({"kind": ["a"], "count": [1]}).to_excel(workbook, engine="openpyxl")
        pandas.read_excel(workbook)


def charts() -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot:
        figure, axes = pyplot.subplots()
        axes.bar(["a"], [1])
        if "pandas" in sys.modules:
            sys.modules["pandas"].Series([1, 2]).plot(ax=axes, legend=True, label="b")
        figure.savefig(io.BytesIO())
        pyplot.close(figure)


# Users see these functions' names in notices, as in "warming up tables failed".
JOBS = (tables, workbooks, charts)


def has_work() -> bool:
    return "pandas" in sys.modules or "matplotlib.pyplot" in sys.modules


def run_all() -> None:
    for job in JOBS:
        with contextlib.suppress(Exception):
            job()
