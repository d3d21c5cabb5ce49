import matplotlib.pyplot as plt
import pandas as pd

orders = pd.read_csv("orders.csv", parse_dates=["date"])
daily = orders.groupby("date")["units"].sum().cumsum()
figure, axes = plt.subplots(figsize=(8, 4))
axes.plot(daily.index, daily.to_numpy())
axes.set(xlabel="Day", ylabel="Units so far")
figure.savefig("growth.png")
print(daily.iloc[-1])
