"""Receives Anvil's modules and a plan from the daemon, and gives the plan to the module that its argument names."""

import json
import os
import sys
import types

entry = sys.argv.pop()
if entry == "template":
    message = os.read(0, 1 << 18)
else:
    message = sys.stdin.buffer.read(int.from_bytes(sys.stdin.buffer.read(4), "big"))
sources, plan = json.loads(message)
sys.modules["_anvil"] = package = types.ModuleType("_anvil")
for name, source in sources:
    sys.modules[f"_anvil.{name}"] = module = types.ModuleType(f"_anvil.{name}")
    module.__package__ = "_anvil"
    setattr(package, name, module)
    exec(compile(source, f"<anvil {name}>", "exec"), vars(module))
getattr(package, entry).main(plan)
