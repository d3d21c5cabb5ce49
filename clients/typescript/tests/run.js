// Tests the package as a user gets it: packs it, installs the tarball outside the checkout, and runs the tests there.
//
//   ANVIL_BINARY=target/debug/anvil ANVIL_PYTHON=python npm test -- [NAME...]    (both as absolute paths)
//
// A NAME such as `session` picks tests/session.test.ts.

import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const TEST_PACKAGES = ["@types/node", "ai", "fast-check", "zod"];
const source = fileURLToPath(new URL("..", import.meta.url));
const checkout = join(source, "../..");
const project = mkdtempSync(join(tmpdir(), "anvil-typescript-"));
process.on("exit", () => rmSync(project, { recursive: true }));

function run(cwd, program, ...args) {
  const env = { ...process.env, ANVIL_CHECKOUT: checkout };
  const { status, error } = spawnSync(program, args, { cwd, env, stdio: "inherit" });
  if (error) throw error;
  if (status !== 0) process.exit(1);
}

run(source, "npm", "pack", "--loglevel=error", "--pack-destination", project);
const tarball = readdirSync(project)[0];
const { packages } = JSON.parse(readFileSync(join(source, "package-lock.json"), "utf8"));
const versions = TEST_PACKAGES.map((name) => `${name}@${packages[`node_modules/${name}`].version}`);
writeFileSync(join(project, "package.json"), '{ "type": "module" }');
run(project, "npm", "install", "--loglevel=error", "--prefer-offline", "--no-audit", `./${tarball}`, ...versions);

cpSync(join(source, "tsconfig.json"), join(project, "tsconfig.json"));
cpSync(join(source, "tests"), join(project, "tests"), { recursive: true });
// The manual's examples are compiled with the tests, and docs.test.ts runs them.
mkdirSync(join(project, "tests/examples"));
const manual = readFileSync(join(checkout, "docs/typescript.md"), "utf8");
for (const [index, [, code]] of [...manual.matchAll(/^```ts\n(.*?)^```/gms)].entries()) {
  writeFileSync(join(project, `tests/examples/${index}.ts`), code);
}
run(project, join(source, "node_modules/.bin/tsc"), "--project", "tests", "--noEmit", "false", "--outDir", "build");

const picked = process.argv.slice(2).map((name) => `${name}.test.js`);
const files = picked.length > 0 ? picked : readdirSync(join(project, "build")).filter((it) => it.endsWith(".test.js"));
const options = ["--test", "--test-reporter=spec", "--test-concurrency=3", "--test-timeout=600000"];
run(join(project, "build"), process.execPath, ...options, ...files);
