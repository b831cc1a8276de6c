import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { buildSync } from "esbuild";
import { createTempDirectory, PACKAGE_DIRECTORY, runProgram } from "./support.mjs";

/** Creates a project outside the checkout, with the package linked into it. */
function createProject(t, files) {
  const cwd = createTempDirectory(t);
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(PACKAGE_DIRECTORY, join(cwd, "node_modules/chap-coordinator"));
  symlinkSync(join(PACKAGE_DIRECTORY, "node_modules/@types"), join(cwd, "node_modules/@types"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
  return { cwd };
}

function checkTypes(t, files) {
  const flags = ["--noEmit", "--strict", "--module", "nodenext", "--types", "node"];
  const tsc = join(PACKAGE_DIRECTORY, "node_modules/.bin/tsc");
  return runProgram(tsc, [...flags, ...Object.keys(files)], createProject(t, files));
}

const USAGE_SOURCE = `import { Coordinator } from "chap-coordinator";
import { SqliteStore } from "chap-coordinator/storage/sqlite";
const { api, asyncApi } = new Coordinator({ store: new SqliteStore("chap.db") });
const id: string = api.task.create({ workspace: "w", from: "a", kind: "k", input: 1 }).task_id;
asyncApi.decide.approve({ workspace: "w", from: "h", task_id: id, comment: "ok" }).then(String);`;

test("the types compile as ESM and CommonJS", async (t) => {
  assert.equal(await checkTypes(t, { "use.mts": USAGE_SOURCE, "use.cts": USAGE_SOURCE }), "");
});

test("a misspelt parameter or result field is a compile error", async (t) => {
  const misspelt = USAGE_SOURCE.replace("comment", "coment").replace(".task_id", ".taskId");
  await assert.rejects(checkTypes(t, { "use.mts": misspelt }), ({ stdout }) => {
    assert.match(stdout, /'coment' does not exist/);
    assert.match(stdout, /'taskId' does not exist/);
    return true;
  });
});

test("guard infers its types and requires kind", async (t) => {
  const source = `import type { Gate } from "chap-coordinator";
    declare const gate: Gate;
    const pay = (input: { id: string }, retryCount: number) => input.id + retryCount;
    const result: Promise<string> = gate.guard(pay, { kind: "k", key: ({ id }) => id })({ id: "" }, 1);
    gate.guard(() => result, { kind: "k" })();
    // @ts-expect-error
    gate.guard(pay, {});`;
  assert.equal(await checkTypes(t, { "use.mts": source }), "");
});

const BUNDLED_SOURCE = `import { Coordinator, Gate } from "chap-coordinator";
const gate = new Gate(new Coordinator(), { workspace: "w", agent: "agent:a", reviewers: "human:h" });
gate.guard(() => {}, { kind: "k", timeout: 0 })().catch((error) => console.log(error.name));`;

for (const [format, extension] of Object.entries({ cjs: "cjs", esm: "mjs" })) {
  test(`a minified ${format} bundle loads the addon, or advises marking it external`, async (t) => {
    const { cwd } = createProject(t, { "main.mjs": BUNDLED_SOURCE });
    const runBundle = (directory) => {
      const outfile = join(directory, `dist/chunks/main.${extension}`);
      const entryPoints = [join(cwd, "main.mjs")];
      buildSync({ entryPoints, outfile, format, bundle: true, minify: true, platform: "node" });
      return runProgram(process.execPath, [outfile]);
    };
    assert.equal(await runBundle(cwd), "NotApproved");
    await assert.rejects(runBundle(createTempDirectory(t)), {
      stderr: /^Error: .* mark chap-coordinator as external/m,
    });
  });
}

test("the examples in docs/node.md run on the packed tarball, outside the checkout", async (t) => {
  const page = readFileSync(join(PACKAGE_DIRECTORY, "../docs/node.md"), "utf8");
  const blocks = Array.from(page.matchAll(/^```js\n(.*?)^```/gms), ([, code]) => code);
  assert.ok(blocks.length > 0);
  const cwd = createTempDirectory(t);
  writeFileSync(join(cwd, "package.json"), "{}");
  writeFileSync(join(cwd, "manual.mjs"), blocks.join("\n"));
  await runProgram("npm", ["pack", "--pack-destination", cwd]);
  const tarball = readdirSync(cwd).find((name) => name.endsWith(".tgz"));
  await runProgram("npm", ["install", "--offline", "--cache", "cache", `./${tarball}`], { cwd });
  await runProgram(process.execPath, ["manual.mjs"], { cwd });
});
