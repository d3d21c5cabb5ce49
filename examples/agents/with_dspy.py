"""Lets a DSPy module edit copies of the files in the current directory. The argument names the model."""

import sys
from typing import Any

import dspy

from anvil_sandbox.dspy import AnvilInterpreterFactory


def main(model: Any) -> None:
    factory = AnvilInterpreterFactory(["."])
    with dspy.context(lm=model):
        agent = dspy.RLM("task -> summary", interpreter_factory=factory)
        print(agent(task="Raise the prices in prices.xlsx by 5%.").summary)
    print("To review: anvil show", *factory.run_ids)


if __name__ == "__main__":
    main(dspy.LM(sys.argv[1]))
