"""Loads the modules that the daemon sends on stdin, and calls `main` in the one that the last argument names."""

import json
import os
import sys
import types

main_module = sys.argv.pop()


def receive() -> bytes:
    # A template's channel keeps message boundaries. A standalone worker's is a stream.
    if main_module == "template":
        return os.read(0, 1 << 18)
    return sys.stdin.buffer.read(int.from_bytes(sys.stdin.buffer.read(4), "big"))


module_count, *plans = json.loads(receive())
for _ in range(module_count):
    full_name, source = json.loads(receive())
    package_name, _, name = full_name.partition(".")
    sys.modules[full_name] = module = types.ModuleType(full_name)
    module.__package__ = package_name
    setattr(sys.modules.setdefault(package_name, types.ModuleType(package_name)), name, module)
    exec(compile(source, f"<anvil {name}>", "exec"), vars(module))
sys.modules[f"_anvil.{main_module}"].main(*plans)
