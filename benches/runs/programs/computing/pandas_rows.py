import time

import numpy as np
import pandas as pd

started = time.perf_counter()
random = np.random.default_rng(1)
rows = 1_000_000
table = pd.DataFrame({"shop": random.integers(1000, size=rows), "price": random.random(rows)})
table["region"] = random.choice(["North", "East", "South", "West"], rows)
means = table.groupby(["region", "shop"], as_index=False).agg(mean=("price", "mean"))
table = table.merge(means, on=["region", "shop"]).sort_values("price")
table["trend"] = (table["price"] - table["mean"]).rolling(100).mean()
print(time.perf_counter() - started)
