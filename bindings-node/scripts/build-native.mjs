// Builds the addon with the Cargo profile in CHAP_PROFILE, and copies it to the package root.
import { execFileSync } from "node:child_process";
import { copyFileSync, renameSync } from "node:fs";
import { join } from "node:path";

const root = join(import.meta.dirname, "..");
const profile = process.env.CHAP_PROFILE || "release";
const format = "--message-format=json-render-diagnostics";
const messages = execFileSync(
  "cargo",
  ["build", "--locked", "-p", "chap-node", "--profile", profile, format],
  { cwd: root, encoding: "utf8", maxBuffer: 1 << 28, stdio: ["ignore", "pipe", "inherit"] },
);

// Cargo reports the library's path, which depends on the target directory.
const library = messages
  .split("\n")
  .filter((line) => line.startsWith("{"))
  .flatMap((line) => JSON.parse(line).filenames ?? [])
  .findLast((file) => /chap_node\.(so|dylib|dll)$/.test(file));
if (!library) throw new Error("cargo built no chap_node library");

const libc = process.report.getReport().header.glibcVersionRuntime ? "-gnu" : "-musl";
const abi = { linux: libc, win32: "-msvc" }[process.platform] ?? "";
const addon = join(root, `chap.${process.platform}-${process.arch}${abi}.node`);
// Overwriting in place would crash a process that has the old one loaded.
copyFileSync(library, `${addon}.new`);
renameSync(`${addon}.new`, addon);
