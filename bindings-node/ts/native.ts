/** The addon. Arguments are JSON text, and most results are serialized JSON-RPC responses. */
import { createRequire, fs, paths } from "./builtins.js";

export interface NativeStore {
  close(): void;
}

export interface WaitHandle {
  cancel(): void;
}

export interface NativeClient {
  createSender(): (envelope: string) => string;
  readonly isBlocking: boolean;
  dispatchIfWrite(envelope: string): string | null;
  dispatchAsync(envelope: string): Promise<string>;
  dispatchBatch(envelopes: string[]): string;
  dispatchBatchAsync(envelopes: string[]): Promise<string>;
  wait(envelope: string, onResponse: (response: string) => void): WaitHandle;
  signCall(method: string, params: string, key: string): string;
  bufferCommitted(): void;
  takeCommitted(): string;
  lapseWhispers(workspace: string, cutoff?: string): string;
}

export interface NativeGate {
  request(artefact: string, options: string): Promise<string>;
  buildWaitCall(taskId: string, timeout?: number): string;
  revise(taskId: string, artefact: string): Promise<string>;
  withdraw(taskId: string, reason?: string): Promise<string>;
  getApproval(taskId: string): Promise<string>;
  getRequest(taskId: string): Promise<string>;
  refuseEdit(taskId: string, artefact: string, reason: string, secrets: string): Promise<string>;
  claim(taskId: string, artefactDigest?: string): Promise<string>;
  recordSuccess(token: string, result?: string, errorMessage?: string): Promise<string>;
  recordFailure(token: string, error: string): Promise<string>;
}

interface Addon {
  Store: new (location: string) => NativeStore;
  Client: {
    createEmbedded(
      store: NativeStore | undefined,
      options: string,
      hooks: string[],
      dispatchHook: (request: string) => string | null,
    ): NativeClient;
    createRemote(url: string, token: string | undefined, retrySeconds: number): NativeClient;
  };
  Gate: new (
    client: NativeClient,
    workspace: string,
    agent: string,
    reviewers?: string[],
    key?: string,
  ) => NativeGate;
  canonicalize(value: string): string;
  contentHash(value: string): string;
  applyPatch(document: string, patch: string): string;
  diff(before: string, after: string): string;
  planEdit(proposed: string, approved: string): string;
  isSecretName(name: string): boolean;
  newSigningKey(): string;
  signEnvelope(envelope: string, key: string): string;
  verifyFile(path: string, expected: string): Promise<string>;
}

/** Yields the directories that may hold the addon. A bundler moves this file away from it. */
function* findPackageDirectories(): Generator<string> {
  // An ES module bundle has no `__dirname`.
  const moduleDirectory = typeof __dirname === "string" ? __dirname : undefined;
  if (moduleDirectory) yield paths.join(moduleDirectory, "..");
  for (const origin of [
    moduleDirectory && paths.join(moduleDirectory, "index.js"),
    process.argv[1],
  ]) {
    if (!origin || !paths.isAbsolute(origin)) continue;
    try {
      yield paths.dirname(createRequire(origin).resolve("chap-coordinator/package.json"));
    } catch {
      // The package is not installed above `origin`.
    }
  }
}

function loadAddon(): Addon {
  const platform = `${process.platform}-${process.arch}`;
  let cause: unknown;
  for (const directory of findPackageDirectories()) {
    for (const abi of ["", "-gnu", "-musl", "-msvc"]) {
      const path = paths.resolve(directory, `chap.${platform}${abi}.node`);
      try {
        if (fs.existsSync(path)) return createRequire(path)(path);
      } catch (error) {
        cause ??= error;
      }
    }
  }
  throw new Error(
    `chap-coordinator has no addon that loads on ${platform}. If the application is bundled, mark ` +
      "chap-coordinator as external and install it beside the bundle. Otherwise run " +
      "`npm run build` in bindings-node on this platform.",
    { cause },
  );
}

export const native = loadAddon();
