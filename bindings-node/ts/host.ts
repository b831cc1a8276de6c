/** The core admits invocations and records their evidence. Only the handlers run here. */
import { fs, paths } from "./builtins.js";
import { Client } from "./client.js";
import { Coordinator } from "./coordinator.js";
import { callNativeConstructor, formatError, parseResult } from "./errors.js";
import { Gate, type WaitOptions } from "./gate.js";
import { type NativeClient, type NativeGate, native } from "./native.js";
import { checkCallable } from "./reflection.js";
import { SqliteStore } from "./storage/sqlite.js";
import type { Store } from "./store.js";
import { toJson, toSnakeCaseKeys, tryToJson } from "./values.js";

type Fields = Record<string, unknown>;
export type Risk = "low" | "medium" | "high" | "critical";
export type Outcome = "success" | "failure" | "denied" | "skipped" | "indeterminate";

export interface HostOptions {
  /** By default the file `$CHP_EVIDENCE_PATH`, or else `./.chp/evidence.sqlite`. */
  store?: Store | Client;
  /** A policy or its path. Overrides the default policy files. */
  policy?: Fields | string;
  safety?: {
    maxRiskTier?: Risk;
    guardrails?: { id: string; capabilityIdPattern: string; maxRiskLevel: Risk }[];
  };
  /** The reviewers, for reviews in the evidence workspace. */
  reviewers?: string | readonly string[];
  /** A gate that stores the reviews separately, such as on a server. */
  approvals?: Gate;
  workspace?: string;
}

export interface Descriptor {
  id: string;
  version: string;
  description?: string;
  /** `low` by default. */
  risk?: Risk;
  modes?: string[];
  inputSchema?: Fields;
  invariants?: Fields[];
  autonomy?: {
    tier?: "automated" | "supervised" | "approval_required" | "human_driven";
    actionLimit?: number;
  };
  enabled?: boolean;
  /** Seconds, after which the handler's signal aborts and the outcome is `indeterminate`. */
  timeout?: number;
}

export interface Correlation extends Fields {
  correlation_id: string;
  causation_id?: string;
}

export interface InvokeOptions {
  version?: string;
  correlationId?: string;
  correlation?: Correlation;
  subject?: Fields;
  mode?: string;
  /** Idempotency key: a repeated call returns the first result without running the handler. */
  invocationId?: string;
  /** Seconds to wait for a decision, if the call needs approval. */
  wait?: WaitOptions["timeout"];
}

export interface InvocationResult<Data = unknown> {
  invocation_id: string;
  capability_id: string;
  capability_version?: string;
  correlation: Correlation;
  outcome: Outcome;
  success: boolean;
  data?: Data;
  error?: { type?: string; code?: string; message: string };
  denial?: {
    code: string;
    message: string;
    invariant_id?: string;
    retryable: boolean;
    details: Fields & { task_id?: string };
  };
  evidence_ids: string[];
  started_at: string;
  completed_at: string;
  replayed?: true;
}

export interface Context {
  readonly invocationId: string;
  readonly correlation: Correlation;
  readonly subject?: Fields;
  readonly signal: AbortSignal;
  /** Records an event, without its secrets, and returns its id. */
  emit(eventType: string, payload?: Fields): Promise<string>;
  /** Calls another capability, through every gate, as caused by this call. */
  invoke: CapabilityHost["invoke"];
}

/** A serialized response: synchronous for an in-memory store, otherwise a promise. */
type NativeResponse = string | Promise<string>;

interface NativeHost {
  register(descriptor: string): string;
  setSafety(safety: string): string;
  begin(request: string): NativeResponse;
  emit(handle: number, eventType: string, payload: string): NativeResponse;
  finish(handle: number, outcome: Outcome, value?: string): NativeResponse;
  replay(correlationId: string, hashes: boolean): NativeResponse;
  exportBundle(correlationId: string): NativeResponse;
}

const { Host } = native as unknown as {
  Host: new (client: NativeClient, gate: NativeGate, options: string) => NativeHost;
};

interface Execution {
  handle: number;
  capability_uri: string;
  edited_payload?: Fields;
  keeps_result: boolean;
  invocation_id: string;
  correlation: Correlation;
}

type Admission = Execution | { result: InvocationResult };
type Handler = (payload: never, context: Context) => unknown;

class TimeoutError extends Error {
  override name = "TimeoutError";
}

/** The maximum delay of `setTimeout`, in seconds. */
const MAX_TIMEOUT_SECONDS = 2 ** 31 / 1000 - 1;

export class CapabilityHost {
  /** Holds the evidence. */
  readonly coordinator: Client;
  readonly approvals: Gate;
  readonly #native: NativeHost;
  readonly #ownedStore?: Store;
  readonly #handlers = new Map<string, { handler: Handler; timeout?: number }>();

  constructor(
    readonly hostId = "local-chp-host",
    options: HostOptions = {},
  ) {
    const {
      store,
      policy,
      safety,
      reviewers,
      approvals,
      workspace = "wsp_evidence",
      ...unknownOptions
    } = options;
    // Ignoring a misspelt `policy` would allow every invocation.
    const [unknownOption] = Object.keys(unknownOptions);
    if (unknownOption) throw new TypeError(`${unknownOption} is not an option of a host`);
    if (approvals && reviewers)
      throw new TypeError(
        "approvals and reviewers are mutually exclusive: set reviewers on the gate",
      );
    this.#ownedStore = store ? undefined : openDefaultStore();
    this.coordinator =
      store instanceof Client ? store : new Coordinator({ store: store ?? this.#ownedStore });
    this.approvals =
      approvals ?? new Gate(this.coordinator, { workspace, agent: `agent:${hostId}`, reviewers });
    const policyOptions =
      typeof policy === "string" ? { policy_file: paths.resolve(policy) } : { policy };
    const settings = toJson({ host_id: hostId, workspace, ...policyOptions });
    this.#native = callNativeConstructor(
      () => new Host(this.coordinator.connection.native, this.approvals.native, settings),
    );
    if (safety) {
      const guardrails = safety.guardrails?.map(toSnakeCaseKeys);
      parseResult(this.#native.setSafety(toJson({ ...toSnakeCaseKeys(safety), guardrails })));
    }
  }

  /** Returns the capability's `id:version`. */
  register<Payload = Fields>(
    descriptor: Descriptor,
    handler: (payload: Payload, context: Context) => unknown,
  ): string {
    const { description: _, timeout, autonomy, risk = "low", ...rest } = descriptor;
    checkCallable(handler, "handler");
    if (timeout !== undefined && !(timeout > 0 && timeout < MAX_TIMEOUT_SECONDS)) {
      throw new RangeError(
        `timeout must be between 0 and ${MAX_TIMEOUT_SECONDS} seconds, not ${timeout}`,
      );
    }
    const nativeDescriptor = {
      ...toSnakeCaseKeys(rest),
      risk,
      autonomy: autonomy && toSnakeCaseKeys(autonomy),
    };
    const uri = parseResult<string>(this.#native.register(toJson(nativeDescriptor)));
    this.#handlers.set(uri, { handler, timeout });
    return uri;
  }

  /** A denial or a handler's exception is a result. It rejects if evidence cannot be stored. */
  async invoke<Data = unknown>(
    capabilityId: string,
    payload: object = {},
    { wait, ...options }: InvokeOptions = {},
  ): Promise<InvocationResult<Data>> {
    const text = toJson({ ...toSnakeCaseKeys(options), capability_id: capabilityId, payload });
    // A copy, so that the handler receives the admitted payload even if the caller mutates it.
    const request = JSON.parse(text);
    let admission = await this.#readResult<Admission>(this.#native.begin(text));
    if (wait && "result" in admission) {
      const { denial, correlation } = admission.result;
      const taskId = denial?.code === "approval_required" && denial.details.task_id;
      const status = taskId && (await this.approvals.review(taskId).wait({ timeout: wait }));
      if (status && status.outcome !== "pending") {
        const retryJson = toJson({ ...request, correlation_id: correlation.correlation_id });
        admission = await this.#readResult<Admission>(this.#native.begin(retryJson));
      }
    }
    const result =
      "result" in admission ? admission.result : await this.#runHandler(admission, request);
    return { ...result, success: result.outcome === "success" } as InvocationResult<Data>;
  }

  /** A correlation's events in order, without their chain hashes. */
  async replay(correlationId: string): Promise<Fields[]> {
    return this.#readResult(this.#native.replay(correlationId, false));
  }

  /** A correlation's hash chain, in the format that other CHP hosts verify. */
  async exportBundle(correlationId: string): Promise<Fields> {
    return this.#readResult(this.#native.exportBundle(correlationId));
  }

  /** Closes the store, unless the caller supplied it. */
  close(): void {
    this.#ownedStore?.close();
  }

  async #runHandler(
    execution: Execution,
    { payload, subject }: { payload: Fields; subject?: Fields },
  ): Promise<InvocationResult> {
    // The core requires an invocation's events to be sent sequentially.
    let queueTail: Promise<unknown> = Promise.resolve();
    const enqueue = <Result>(send: () => NativeResponse): Promise<Result> => {
      const response = queueTail.then(() => this.#readResult<Result>(send()));
      queueTail = response.catch(() => {});
      return response;
    };
    const timeoutController = new AbortController();
    const correlation = { ...execution.correlation, causation_id: execution.invocation_id };
    const context: Context = {
      invocationId: execution.invocation_id,
      correlation: execution.correlation,
      subject,
      get signal() {
        return timeoutController.signal;
      },
      emit: async (eventType, fields = {}) => {
        const text = toJson(fields);
        return enqueue(() => this.#native.emit(execution.handle, eventType, text));
      },
      invoke: (id, fields, options) =>
        this.invoke(id, fields, { correlation, subject, ...options }),
    };
    let data: unknown;
    try {
      const registered = this.#handlers.get(execution.capability_uri);
      if (!registered) throw new Error(`${execution.capability_uri} has no handler`);
      const { handler, timeout } = registered;
      const handlerResult = handler((execution.edited_payload ?? payload) as never, context);
      data = await (timeout === undefined
        ? handlerResult
        : withTimeout(timeout, handlerResult, timeoutController));
    } catch (error) {
      const outcome = timeoutController.signal.aborted ? "indeterminate" : "failure";
      return enqueue(() => this.#native.finish(execution.handle, outcome, serializeError(error)));
    }
    // A result with no JSON form still reaches the caller. Only a replay omits it.
    const resultJson = execution.keeps_result ? tryToJson(data) : undefined;
    const result = await enqueue<InvocationResult>(() =>
      this.#native.finish(execution.handle, "success", resultJson),
    );
    return { ...result, data };
  }

  async #readResult<Result>(response: NativeResponse): Promise<Result> {
    const responseJson = this.approvals.coordinator.connection.flushListeners(
      this.coordinator.connection.flushListeners(await response),
    );
    return parseResult(responseJson);
  }
}

function openDefaultStore(): Store {
  const path = process.env.CHP_EVIDENCE_PATH || ".chp/evidence.sqlite";
  if (!path.includes("://")) fs.mkdirSync(paths.dirname(path), { recursive: true, mode: 0o700 });
  return new SqliteStore(path);
}

function withTimeout(
  seconds: number,
  handlerResult: unknown,
  timeoutController: AbortController,
): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      const error = new TimeoutError(`The handler did not end within ${seconds} seconds`);
      reject(error);
      timeoutController.abort(error);
    }, seconds * 1000);
    Promise.resolve(handlerResult)
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
}

function serializeError(thrown: unknown): string {
  const [type, message] =
    thrown instanceof Error ? [thrown.name, thrown.message] : ["Error", thrown];
  // The log rejects lone surrogates.
  const sanitizeText = (value: unknown) => formatError(value).toWellFormed();
  return JSON.stringify({ type: sanitizeText(type), message: sanitizeText(message) });
}
