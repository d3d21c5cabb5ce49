import pandas as pd

orders = pd.read_csv("orders.csv")
orders["month"] = pd.to_datetime(orders["date"]).dt.month
units = orders.pivot_table(index="month", columns="region", values="units", aggfunc="sum", fill_value=0)
units.to_csv("units.csv")
print(units)
