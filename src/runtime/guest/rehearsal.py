"""Uses the libraries' common paths once in the template, so that no run pays for their lazy imports and caches."""

import io
import sys


def tables() -> None:
    pandas = sys.modules.get("pandas")
    if pandas:
        table = pandas.read_csv(io.StringIO("day,kind,count\n2020-01-01,a,1\n2020-01-02,b,\n"), parse_dates=["day"])
        table = table.dropna().merge(table, on="kind").sort_values("kind")
        str(table.describe())
        table.groupby("kind").agg({"count_x": "sum"}).to_csv(io.StringIO())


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
