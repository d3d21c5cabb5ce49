"""Lets a Google ADK agent edit copies of the files in the current directory. The argument names the model."""

import asyncio
import sys
from typing import Any

from google.adk import Agent
from google.adk.runners import InMemoryRunner

from anvil_sandbox.google_adk import AnvilCodeExecutor


def main(model: Any) -> None:
    with AnvilCodeExecutor(["."]) as executor:
        agent = Agent(name="editor", model=model, instruction="Work in ```python blocks.", code_executor=executor)
        asyncio.run(InMemoryRunner(agent).run_debug("Raise the prices in prices.xlsx by 5%."))
    print("To review: anvil show", *executor.run_ids)


if __name__ == "__main__":
    main(sys.argv[1])
