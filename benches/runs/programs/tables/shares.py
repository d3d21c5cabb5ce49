import pandas as pd

orders = pd.read_csv("orders.csv")
totals = orders.groupby(["region", "product"], as_index=False)["units"].sum()
totals["share"] = (totals["units"] / totals.groupby("region")["units"].transform("sum")).round(3)
totals.sort_values(["share", "product"], ascending=False).to_csv("shares.csv", index=False)
print(totals.head())
