// The messages of sandbox.proto. `npm run generate` writes them.
export * from "./generated/anvil/v1/sandbox.js";
