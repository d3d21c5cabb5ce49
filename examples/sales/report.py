"""Compares each region's revenue with its target. The data beside this script is made up."""

import matplotlib.pyplot as plt
import pandas as pd

orders = pd.read_csv("orders.csv")
targets = pd.read_excel("targets.xlsx", index_col="region", engine="openpyxl")

revenue = (orders["units"] * orders["unit_price"]).groupby(orders["region"]).sum()
table = targets.assign(revenue=revenue.round(2), percent=(100 * revenue / targets["target"]).round(1))
print(table)
table.to_excel("summary.xlsx")

table[["revenue", "target"]].plot.bar(rot=0, title="Revenue against target")
plt.savefig("chart.png")
