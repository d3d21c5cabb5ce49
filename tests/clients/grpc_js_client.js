const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

const api = grpc.loadPackageDefinition(loader.loadSync("proto/anvil/v1/sandbox.proto", { enums: String }));
const sandbox = new api.anvil.v1.Sandbox(`unix://${process.argv[2]}`, grpc.credentials.createInsecure());

sandbox.run({ code: "print(6 * 7)" }, (error, result) => {
  if (error) throw error;
  process.stdout.write(`${result.outcome} ${result.stdout}`);
  sandbox.close();
});
