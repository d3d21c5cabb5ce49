"""Makes `random` and numpy repeatable."""
