"""Calls Run and RunStream twice each on one grpcio channel with default options. proto/ must be on PYTHONPATH."""

import sys

import grpc

messages, services = grpc.protos_and_services("anvil/v1/sandbox.proto")
sandbox = services.SandboxStub(grpc.insecure_channel(f"unix://{sys.argv[1]}"))

for _ in range(2):
    files = [messages.File(path="in", content=b"hello")]
    result = sandbox.Run(messages.RunRequest(code="open('out', 'w').write(open('in').read().upper())", files=files))
    print("unary", messages.Outcome.Name(result.outcome), result.artifacts[0].content)

    events = list(sandbox.RunStream(iter([messages.RunStreamRequest(run=messages.RunRequest(code="print(42)"))])))
    print("stream", b"".join(event.stdout for event in events), messages.Outcome.Name(events[-1].result.outcome))
