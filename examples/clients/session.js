// Runs two steps in one session. The jailed code calls a function in this process.
// npm install @grpc/grpc-js @grpc/proto-loader && node session.js SOCKET    (`anvil status` prints the socket)
const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

const api = grpc.loadPackageDefinition(loader.loadSync(`${__dirname}/../../proto/anvil/v1/sandbox.proto`)).anvil.v1;
const session = new api.Sessions(`unix://${process.argv[2]}`, grpc.credentials.createInsecure()).session();
const steps = [
  { code: "total = sum(map(int, open('prices.txt')))", tools: [{ name: "exchange_rate" }] },
  { code: "total * exchange_rate('EUR')" },
];
const pieces = [];

session.on("data", (message) => {
  // A response of over 4 MB comes in pieces, which take the place of the next message.
  if (message.piece) return pieces.push(message.piece);
  const decode = api.Sessions.service.Session.responseDeserialize;
  const { opened, toolCall, result, refused } = pieces.length ? decode(Buffer.concat(pieces.splice(0))) : message;
  if (refused) throw new Error(refused.reason);
  if (toolCall) {
    // The arguments arrive as [positional, keywords].
    const [[currency]] = JSON.parse(toolCall.argumentsJson);
    session.write({ toolResult: { id: toolCall.id, valueJson: JSON.stringify(currency === "EUR" ? 1.25 : 1) } });
  }
  if (result) console.log(result.result.reason ?? result.valueJson);
  const isReadyForStep = opened || result;
  if (!isReadyForStep) return;
  if (steps.length > 0) session.write({ step: steps.shift() });
  else session.end();
});
session.write({ open: {} });
session.write({ file: { path: "prices.txt", content: Buffer.from("10\n30\n") } });
