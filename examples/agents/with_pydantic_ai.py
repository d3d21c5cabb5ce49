"""Lets a Pydantic AI agent edit copies of the files in the current directory. The argument names the model."""

import sys
from typing import Any

from pydantic_ai import Agent
from pydantic_ai_harness import FileSystem, Shell

from anvil_sandbox.pydantic_ai import AnvilWorkspace


def main(model: Any) -> None:
    with AnvilWorkspace(["."]) as workspace:
        agent = Agent(model, capabilities=[workspace, Shell(), FileSystem()])
        print(agent.run_sync("Raise the prices in prices.xlsx by 5%.").output)
    print("To review: anvil show", *workspace.run_ids)


if __name__ == "__main__":
    main(sys.argv[1])
