import pandas as pd

orders = pd.read_csv("orders.csv")
orders["product"] = orders["product"].str.strip().str.upper()
products = orders.drop_duplicates("product").set_index("product")["unit_price"]
print(orders["product"].value_counts().sort_index())
print(f"The mean price is {products.mean():.2f}")
