import pandas as pd

orders = pd.read_csv("orders.csv")
large = orders[(orders["units"] > 3) & (orders["unit_price"] > 20)]
print(len(large), "large orders")
print(large.nlargest(5, "unit_price")[["order_id", "product", "unit_price"]].to_string(index=False))
