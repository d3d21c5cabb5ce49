"""Receives Anvil's modules from the daemon, and starts the last."""

import json
import os
import sys
import types

sys.modules["_anvil"] = package = types.ModuleType("_anvil")
for name, source in json.loads(os.read(0, 1 << 18)):
    sys.modules[f"_anvil.{name}"] = module = types.ModuleType(f"_anvil.{name}")
    module.__package__ = "_anvil"
    setattr(package, name, module)
    exec(compile(source, f"<anvil {name}>", "exec"), vars(module))
module.main()
