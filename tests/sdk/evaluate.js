// Answers each line, an expression as a JSON string, with the JSON of what it resolves to.
import { createInterface } from "node:readline";
import * as sdk from "memobase-client";

globalThis.sdk = sdk;
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify((await (0, eval)(JSON.parse(line))) ?? null));
}
