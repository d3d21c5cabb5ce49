import pandas as pd

orders = pd.read_csv("orders.csv")
orders["revenue"] = orders["units"] * orders["unit_price"]
summary = orders.groupby("region")["revenue"].agg(["sum", "mean", "count"]).round(2)
summary.to_csv("summary.csv")
print(summary)
