import { paths } from "./builtins.js";
import { Client } from "./client.js";
import { NativeConnection } from "./connection.js";
import { callNativeConstructor, emitWarning, parseResult } from "./errors.js";
import { native } from "./native.js";
import type { CoordinatorOptions, Hooks } from "./options.js";
import { Store } from "./store.js";
import type { AuditListener, Envelope } from "./types.js";
import { toJson, toSnakeCase, toSnakeCaseKeys } from "./values.js";

const HOOK_NAMES: (keyof Hooks)[] = [
  "verifyOidcToken",
  "verifyVc",
  "scittSubmitter",
  "verifyScittReceipt",
  "routingPolicy",
  "reviewDepthPolicy",
  "escalationPolicy",
  "onAutoEscalate",
];

type HookTable = Map<string, (...values: unknown[]) => unknown>;

/** A coordinator that runs inside this process. */
export class Coordinator extends Client {
  /** Frozen, because a change after construction would have no effect. */
  readonly options: Readonly<CoordinatorOptions>;

  constructor(options: CoordinatorOptions = {}) {
    super(createEmbeddedConnection(options));
    this.options = Object.freeze({ ...options });
    if (options.onAudit) this.onAudit(options.onAudit);
  }

  /** Does nothing: a store is ready on construction. For compatibility with the reference. */
  async start(): Promise<void> {}

  /** Calls `listener` for each entry that this coordinator commits. Returns its remover. */
  onAudit(listener: AuditListener): () => void {
    if (typeof listener !== "function")
      throw new TypeError(`listener must be a function, not ${typeof listener}`);
    return this.connection.addListener(listener);
  }

  /** Lapses the whispers that are due by `now`, and returns the notices that were logged. */
  checkWhisperLapses(workspace: string, now?: string): Envelope[] {
    return parseResult(
      this.connection.flushListeners(this.connection.native.lapseWhispers(workspace, now)),
    );
  }

  /** Closes the store, for every coordinator that was given the same object. */
  close(): void {
    this.options.store?.close();
  }
}

function createEmbeddedConnection(options: CoordinatorOptions): NativeConnection {
  if (options instanceof Store) throw new TypeError("options must not be a Store: pass { store }");
  const { store, onAudit: _, checkpointKey, credentials, scitt, ...coreOptions } = options;
  if (store !== undefined && !(store instanceof Store)) {
    throw new TypeError("store must be a SqliteStore, a PostgresStore or a MemoryStore");
  }
  const hooks: HookTable = new Map();
  for (const name of HOOK_NAMES) {
    const hook = coreOptions[name];
    delete coreOptions[name];
    if (hook === undefined) continue;
    if (typeof hook !== "function")
      throw new TypeError(`${name} must be a function, not ${typeof hook}`);
    hooks.set(toSnakeCase(name), hook as (...values: unknown[]) => unknown);
  }
  // Serialization would silently drop a misspelt hook, and so disable its check.
  for (const [name, value] of Object.entries(coreOptions)) {
    if (typeof value === "function") throw new TypeError(`${name} is not a callback option`);
  }
  const optionsJson = toJson({
    ...toSnakeCaseKeys(coreOptions),
    checkpoint_key: checkpointKey && paths.resolve(checkpointKey),
    credentials: credentials && toSnakeCaseKeys(credentials),
    scitt: scitt && toSnakeCaseKeys(scitt),
  });
  const dispatchHook = createHookDispatcher(new WeakRef(hooks));
  const createClient = () =>
    native.Client.createEmbedded(store?.native, optionsJson, [...hooks.keys()], dispatchHook);
  return new NativeConnection(callNativeConstructor(createClient), hooks);
}

/** `hooks` is weak because the garbage collector cannot trace a cycle through the addon. */
function createHookDispatcher(hooks: WeakRef<HookTable>): (request: string) => string | null {
  return (request) => {
    const { hook, arguments: values } = JSON.parse(request);
    const reportError = (error: unknown) => emitWarning(`The ${hook} hook failed`, error);
    try {
      const result = hooks.deref()?.get(hook)?.(...values);
      if (result instanceof Promise) result.catch(reportError);
      if (hook === "on_auto_escalate") return "null";
      if (result instanceof Promise) throw new TypeError(`hook ${hook} must be synchronous`);
      return toJson(result ?? null);
    } catch (error) {
      reportError(error);
      return null;
    }
  };
}
