import time

started = time.perf_counter()
counts: dict[int, int] = {}
for start in range(1, 60_000):
    number, steps = start, 0
    while number != 1:
        number, steps = number // 2 if number % 2 == 0 else 3 * number + 1, steps + 1
    counts[steps] = counts.get(steps, 0) + 1
print(time.perf_counter() - started)
