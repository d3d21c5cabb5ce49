import matplotlib.pyplot as plt
import pandas as pd

orders = pd.read_csv("orders.csv")
units = orders.groupby("region")["units"].sum()
units.plot.bar(title="Units by region")
plt.tight_layout()
plt.savefig("units.png")
print(units)
