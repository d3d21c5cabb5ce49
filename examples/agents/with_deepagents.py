"""Lets a Deep Agents agent edit copies of the files in the current directory. The argument names the model."""

import sys
from typing import Any

from deepagents import create_deep_agent

from anvil_sandbox.deepagents import AnvilSandbox


def main(model: Any) -> None:
    with AnvilSandbox(["."]) as sandbox:
        agent = create_deep_agent(model, backend=sandbox, system_prompt=f"Work in {sandbox.working_directory}.")
        state = agent.invoke({"messages": [{"role": "user", "content": "Raise the prices in prices.xlsx by 5%."}]})
        print(state["messages"][-1].text)
    print("To review: anvil show", *sandbox.run_ids)


if __name__ == "__main__":
    main(sys.argv[1])
