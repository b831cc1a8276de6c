import { timers } from "./builtins.js";
import { emitWarning } from "./errors.js";
import type { NativeClient, WaitHandle } from "./native.js";
import type { AuditEntry, AuditListener, Envelope } from "./types.js";

/** In memory, a write of up to this many characters is faster than a thread switch. */
const MAX_INLINE_CALL_LENGTH = 1 << 15;

/** Keeps the handles reachable, since garbage collection cancels a native wait. */
const activeWaits = new Set<WaitHandle>();

/** A native client, with the audit listeners that are notified of its commits. */
export class NativeConnection {
  readonly #listeners = new Set<AuditListener>();
  readonly #send: (call: string) => string;
  #isBufferingCommits = false;
  #isNotifying = false;

  /** `hooks` is retained here because the addon holds only a weak reference. */
  constructor(
    readonly native: NativeClient,
    readonly hooks?: object,
  ) {
    this.#send = native.createSender();
  }

  /** Sends one call on this thread. A success response has `id`; the addon prefixes an error with "!". */
  dispatchSync(call: string, id: Envelope["id"]): Envelope {
    const response = this.flushListeners(this.#send(call));
    if (response.startsWith("!")) return JSON.parse(response.slice(1));
    return { id, jsonrpc: "2.0", result: JSON.parse(response) };
  }

  addListener(listener: AuditListener): () => void {
    if (!this.#isBufferingCommits) this.native.bufferCommitted();
    this.#isBufferingCommits = true;
    const subscription: AuditListener = (workspace, entry) => listener(workspace, entry);
    this.#listeners.add(subscription);
    return () => void this.#listeners.delete(subscription);
  }

  /** Notifies the listeners of all committed entries, then returns `value`. */
  readonly flushListeners = <Value>(value: Value): Value => {
    // Not reentrant, so that every listener receives the entries in log order.
    if (!this.#isBufferingCommits || this.#isNotifying) return value;
    this.#isNotifying = true;
    try {
      while (this.#notifyListeners(JSON.parse(this.native.takeCommitted())));
    } finally {
      this.#isNotifying = false;
    }
    return value;
  };

  #notifyListeners(committed: [string, AuditEntry][]): boolean {
    for (const [id, entry] of committed) {
      for (const listener of [...this.#listeners]) {
        const reportError = (error: unknown) =>
          emitWarning(`An audit listener failed at entry ${entry.seq} of ${id}`, error);
        try {
          const returned: unknown = listener({ id }, entry);
          if (returned instanceof Promise) returned.catch(reportError);
        } catch (error) {
          reportError(error);
        }
      }
    }
    return committed.length > 0;
  }

  /** Sends one call without blocking the event loop. */
  async dispatchAsync(method: unknown, call: string): Promise<string> {
    if (method === "task.wait") return this.wait(call);
    if (call.length <= MAX_INLINE_CALL_LENGTH && !this.native.isBlocking) {
      await timers.setImmediate();
      const response = this.native.dispatchIfWrite(call);
      if (response !== null) return this.flushListeners(response);
    }
    return this.flushListeners(await this.native.dispatchAsync(call));
  }

  /** Sends a `task.wait` call without occupying a thread. */
  wait(call: string, signal?: AbortSignal): Promise<string> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const cleanUp = () => {
        signal?.removeEventListener("abort", abort);
        activeWaits.delete(handle);
        handle.cancel();
      };
      const abort = () => {
        cleanUp();
        reject(signal?.reason);
      };
      const handle = this.native.wait(call, (response) => {
        cleanUp();
        resolve(this.flushListeners(response));
      });
      activeWaits.add(handle);
      signal?.addEventListener("abort", abort);
    });
  }
}
