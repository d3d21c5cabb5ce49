"""Makes `random` and numpy repeatable."""

import random
import sys
from typing import Any

from .import_hooks import after_import

_SEED_BITS = 128
_WORD = 1 << 32


def apply(seed: int) -> None:
    """Has the effect of `random.seed(seed)` and `numpy.random.seed(seed)`, and also seeds generators made later."""
    random.seed(seed)
    new_seeds, seed_instance = random.Random(f"random {seed}"), random.Random.seed

    def seed_repeatably(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed_instance(self, new_seeds.getrandbits(_SEED_BITS) if a is None else a, version)

    random.Random.seed = seed_repeatably  # type: ignore[method-assign]
    after_import("numpy.random", lambda: _seed_numpy(seed))


def _seed_numpy(seed: int) -> None:
    sys.modules["numpy.random"].seed(seed if seed < _WORD else divmod(seed, _WORD))
    # `default_rng()` takes its seed from this function.
    vars(sys.modules["numpy.random.bit_generator"])["randbits"] = random.Random(f"numpy {seed}").getrandbits
