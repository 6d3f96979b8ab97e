#!/usr/bin/env node
// Wraps npm's solc in the native compiler's command-line interface, for py-solc-x, forge and slither.
// Its `solcjs` program is incompatible: it prints a line of text before the JSON.
const solc = require("solc");

if (process.argv.includes("--version")) {
  console.log(`solc, the solidity compiler commandline interface\nVersion: ${solc.version()}`);
} else {
  const chunks = [];
  process.stdin.on("data", (chunk) => chunks.push(chunk));
  process.stdin.on("end", () => process.stdout.write(solc.compile(Buffer.concat(chunks).toString())));
}
