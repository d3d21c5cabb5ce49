"""Lets an OpenAI sandbox agent edit copies of the files in the current directory. The argument names the model."""

import sys
from typing import Any

from agents import RunConfig, Runner
from agents.sandbox import SandboxAgent, SandboxRunConfig

from anvil_sandbox.openai_agents import AnvilSandboxClient


def main(model: Any) -> None:
    client = AnvilSandboxClient(["."])
    agent = SandboxAgent(name="editor", model=model)
    config = RunConfig(sandbox=SandboxRunConfig(client=client))
    print(Runner.run_sync(agent, "Raise the prices in prices.xlsx by 5%.", run_config=config).final_output)
    print("To review: anvil show", *client.run_ids)


if __name__ == "__main__":
    main(sys.argv[1])
