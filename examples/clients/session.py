"""Runs steps in one session. The jailed code calls a function in this process, and then tries a blocked import."""

from anvil_sandbox import Client


def exchange_rate(currency: str) -> float:
    return {"EUR": 1.25}[currency]


with Client() as client, client.session({"prices.txt": "10\n30\n"}, tools=[exchange_rate]) as session:
    session.run("total = sum(map(int, open('prices.txt')))")
    print(session.run("total * exchange_rate('EUR')").value)
    print(*session.run("import socket").denials)
