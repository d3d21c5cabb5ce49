import matplotlib.pyplot as plt
import pandas as pd

orders = pd.read_csv("orders.csv")
plt.hist(orders["units"] * orders["unit_price"], bins=20)
plt.title("Order values")
plt.savefig("values.png")
print(orders["unit_price"].max())
