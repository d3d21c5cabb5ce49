"""Imports libraries in a learned template, and keeps track of the random generators that they make.

Each worker has to seed those again, or every run would get the same numbers from them.
"""

import contextlib
import gc
import random
import sys
from collections.abc import Iterator
from os import urandom
from typing import Any

from .import_hooks import after_import

# Those that were seeded from the system, by id.
_generators: dict[int, random.Random] = {}
_numpy_generators: dict[int, Any] = {}


def perform(name: str) -> None:
    """`a.b` stands for `from a import b`, which imports the submodule if there is one."""
    package, _, member = name.rpartition(".")
    __import__(package or name, fromlist=[member] if package else [])


def reseed() -> None:
    for generator in _generators.values():
        generator.seed()
    for numpy_generator in _numpy_generators.values():
        numpy_generator.state = type(numpy_generator)().state


@contextlib.contextmanager
def tracking_generators() -> Iterator[list[int]]:
    """Gives a list with an item for each time that a generator is seeded from the system, even one that is not kept."""
    seeds: list[int] = []
    real_seed = random.Random.seed

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        real_seed(self, a, version)
        _generators.pop(id(self), None)
        if a is None:
            _generators[id(self)] = self
            seeds.append(0)

    def numpy_seed(bits: int) -> int:
        seeds.append(int.from_bytes(urandom(bits // 8), "big"))
        return seeds[-1]

    def track_numpy() -> None:
        if random.Random.seed is seed:
            module = vars(sys.modules["numpy.random.bit_generator"])
            undo.callback(module.update, randbits=module["randbits"])
            undo.callback(_note_numpy_generators, module["BitGenerator"], seeds)
            module["randbits"] = numpy_seed

    with contextlib.ExitStack() as undo:
        undo.callback(setattr, random.Random, "seed", real_seed)
        random.Random.seed = seed  # type: ignore[method-assign]
        after_import("numpy.random", track_numpy)
        yield seeds


def _note_numpy_generators(kind: Any, seeds: list[int]) -> None:
    # This leaves out the objects that the template had before, which are frozen.
    for item in gc.get_objects() if seeds else ():
        if issubclass(type(item), kind):
            entropy = getattr(item._seed_seq, "entropy", None)
            if isinstance(entropy, int) and entropy and entropy in seeds:
                _numpy_generators[id(item)] = item
