/** Requests human approval for an action, and runs the approved artefact at most once. */
import type { Client } from "./client.js";
import { applyEdit } from "./editing.js";
import { toArtefactJson } from "./encoding.js";
import {
  CoordinatorError,
  callNativeConstructor,
  emitWarning,
  formatError,
  NotApproved,
  parseResult,
} from "./errors.js";
import { isGenerator, relayGenerator, type Settler } from "./generators.js";
import { GuardedCall } from "./guarded-call.js";
import { InstanceRegistry } from "./instances.js";
import { E, type Standing, type TaskDescription } from "./methods.js";
import { type NativeGate, native } from "./native.js";
import { checkCallable, getSource, isObject } from "./reflection.js";
import { type EditSchema, toJsonSchema } from "./schema.js";
import type { Secret } from "./secrets.js";
import type { JsonObject, Jwk } from "./types.js";
import { listValueTypes, restoreValueTypes, type ValueTypes } from "./value-types.js";
import { toJson, toSnakeCaseKeys } from "./values.js";

type Reviewers = string | readonly string[];

export interface GateOptions {
  workspace: string;
  agent: string;
  reviewers?: Reviewers;
  /** A private JWK, with which the agent's calls are signed. */
  signingKey?: Jwk;
}

export interface RequestOptions {
  /** The task kind, which policy rules match. */
  kind: string;
  /** Idempotency key: a repeated request finds the same review. */
  key?: string;
  /** Seconds until the review expires. */
  expiresIn?: number;
  /** Replaces the gate's reviewers, and narrows those of a policy rule. It must not be empty. */
  reviewers?: Reviewers;
  /** An edit that does not fit it is refused when it is made. */
  schema?: EditSchema;
  /** Context that is stored with the task and is not under review. */
  routingHints?: JsonObject;
  /** @internal Identifies the `this` of a guarded method. */
  instance?: JsonObject;
}

export interface WaitOptions {
  /** Seconds, after which the outcome is `pending`. Unlimited by default. */
  timeout?: number;
  /** Ends the wait with the signal's reason, and leaves the review open. */
  signal?: AbortSignal;
}

export interface GuardOptions<Input, This = unknown>
  extends Omit<RequestOptions, "key">,
    WaitOptions {
  /** Returns the call's idempotency key. It receives the call's `this`. */
  key?: (this: This, input: Input) => string | undefined;
  /** Validates an edited artefact, and throws to reject it. Its transforms are not applied. */
  parse?: (approved: unknown) => Input;
}

function normalizeReviewers(reviewers: Reviewers | undefined): string[] | undefined {
  if (typeof reviewers === "string") return [reviewers];
  return reviewers ? [...reviewers] : undefined;
}

/** A submitted artefact, and the types of its encoded values. */
interface Proposal {
  input?: unknown;
  valueTypes?: ValueTypes;
}

function createProposal(artefact: unknown, json: string): Proposal {
  const valueTypes = listValueTypes(artefact);
  return valueTypes.length > 0 ? { input: JSON.parse(json), valueTypes } : {};
}

/** The agent's validation refused a reviewer's edit, and the review is pending again. */
class EditRefused extends NotApproved {}

/** Requests approvals for one agent in one workspace. */
export class Gate {
  readonly workspace: string;
  readonly agent: string;
  /** @internal */
  readonly native: NativeGate;
  /** @internal By task id. A synchronous generator cannot await its own settlement. */
  readonly pendingSettlements = new Map<string, Promise<void>>();
  readonly #instances = new InstanceRegistry();
  readonly #signingKey?: Jwk;

  /** On an embedded coordinator, also joins the agent and the reviewers. */
  constructor(
    readonly coordinator: Client,
    { workspace, agent, reviewers, signingKey, ...unknownOptions }: GateOptions,
  ) {
    // Ignoring a misspelt `reviewers` would let any member decide.
    const [unknownOption] = Object.keys(unknownOptions);
    if (unknownOption) throw new TypeError(`${unknownOption} is not an option of a gate`);
    const { connection } = coordinator;
    const key = signingKey && toJson(signingKey);
    this.workspace = workspace;
    this.agent = agent;
    this.#signingKey = signingKey;
    this.native = connection.flushListeners(
      callNativeConstructor(
        () =>
          new native.Gate(connection.native, workspace, agent, normalizeReviewers(reviewers), key),
      ),
    );
  }

  /** Opens a review of `artefact`, or finds the one that `key` identifies. */
  async request<Artefact>(artefact: Artefact, options: RequestOptions): Promise<Review<Artefact>> {
    const json = toArtefactJson(artefact);
    const proposal = createProposal(artefact, json);
    const { routingHints, reviewers, schema } = options;
    const reviewOptions = toSnakeCaseKeys({
      ...options,
      reviewers: normalizeReviewers(reviewers),
      schema: toJsonSchema(schema),
      routingHints: proposal.valueTypes
        ? { ...routingHints, value_types: proposal.valueTypes }
        : routingHints,
    });
    const response = await this.native.request(json, toJson(reviewOptions));
    const taskId = parseResult<string>(this.coordinator.connection.flushListeners(response));
    const review = this.review<Artefact>(taskId);
    review.proposal = proposal;
    return review;
  }

  /** Returns a handle to the review `taskId`, which any process may resume. */
  review<Artefact = unknown>(taskId: string): Review<Artefact> {
    return new Review(this, taskId);
  }

  /** Calls `task.describe` as the agent. The task's `input` is the artefact as first requested. */
  describeTask(taskId: string): Promise<TaskDescription> {
    const params = { workspace: this.workspace, from: this.agent, task_id: taskId };
    return this.coordinator.signedAsyncApi(this.#signingKey).task.describe(params);
  }

  /** Waits until every one of these reviews ends, for `timeout` seconds in total. */
  waitAll(taskIds: Iterable<string>, options?: WaitOptions): Promise<Standing[]> {
    return Promise.all(Array.from(taskIds, (taskId) => this.review(taskId).wait(options)));
  }

  /**
   * Wraps `action` so that each call requests a review, waits and runs. The reviewer sees the first
   * argument, and `action` receives a snapshot of it with the reviewer's changes. Further
   * arguments are passed through, and redacted from the logged result or error.
   */
  guard<Arguments extends unknown[], Result, This = unknown>(
    action: (this: This, ...callArguments: Arguments) => Result,
    options: GuardOptions<Arguments[0], This>,
  ): (this: This, ...callArguments: Arguments) => Promise<Awaited<Result>> {
    checkCallable(action, "action");
    if (typeof options?.kind !== "string" || !options.kind) {
      throw new TypeError(
        "options.kind must be a non-empty string: policy matches it, and a minifier changes function names",
      );
    }
    const { key: computeKey, parse, timeout, signal, ...requestOptions } = options;
    for (const [name, callback] of Object.entries({ key: computeKey, parse })) {
      if (callback !== undefined) checkCallable(callback, `options.${name}`);
    }
    if (normalizeReviewers(options.reviewers)?.length === 0) {
      // The runtime would refuse it only at the first call.
      throw new CoordinatorError(
        E.PARAMS,
        "reviewers must not be empty: name at least one, or omit it",
      );
    }
    // `parse` takes the approved JSON as input, and supplies its defaults.
    const schema = toJsonSchema(options.schema, parse ? "input" : "output");
    // A key function that reads `this` distinguishes instances itself.
    const isKeyPerInstance = /\bthis\b/.test(getSource(computeKey));
    const gate = this;

    return async function (this: This, ...callArguments): Promise<Awaited<Result>> {
      signal?.throwIfAborted();
      const receiver = (this as unknown) === globalThis ? undefined : this;
      const call = new GuardedCall(receiver, callArguments, parse, options.schema);
      const key = computeKey?.call(this, call.input);
      const checksInstance = key != null && !isKeyPerInstance && isObject(receiver);
      const instance = checksInstance ? gate.#instances.registerKey(key, receiver) : undefined;
      const artefact = call.input === undefined ? {} : call.input;
      const review = await gate.request(artefact, { ...requestOptions, schema, key, instance });
      const deadline = performance.now() / 1000 + (timeout ?? Number.POSITIVE_INFINITY);
      const getRemainingTimeout = () => Math.max(0, deadline - performance.now() / 1000);
      const listSecrets = () => call.listSecrets();
      const buildArguments = (approved: unknown) => call.buildArguments(approved);
      for (;;) {
        await review.wait({ timeout: getRemainingTimeout(), signal });
        let approval: Standing;
        try {
          [approval] = await review.validateApproval(buildArguments, listSecrets);
        } catch (error) {
          if (error instanceof EditRefused && getRemainingTimeout() > 0) continue;
          throw error;
        }
        // Built again, since a shared object may change while the claim is in flight.
        const callAction = (approved: unknown) =>
          Reflect.apply(action, this, buildArguments(approved)) as Result;
        return review.claimAndRun(callAction, listSecrets, approval);
      }
    };
  }
}

type ClaimResult<Artefact, Result> = { token: { artefact: Artefact } } | { finished: Result };

/** One request for approval. Its state is in the store. */
export class Review<Artefact = unknown> {
  /** @internal Read from the task if this handle did not submit the artefact. */
  proposal?: Proposal;

  constructor(
    readonly gate: Gate,
    readonly taskId: string,
  ) {}

  /** Waits until the review ends. The result authorizes nothing: only `run` claims the approval. */
  async wait({ timeout, signal }: WaitOptions = {}): Promise<Standing> {
    const seconds = timeout === Number.POSITIVE_INFINITY ? undefined : timeout;
    const call = JSON.stringify(parseResult(this.gate.native.buildWaitCall(this.taskId, seconds)));
    return parseResult(await this.gate.coordinator.connection.wait(call, signal));
  }

  /**
   * Calls `action` with the approved artefact, at most once across all processes. Later calls
   * return the stored result. Throws `NotApproved`, `RunUnsettled` or `RunFailed` without calling it.
   */
  async run<Result>(action: (approved: Artefact) => Result): Promise<Awaited<Result>> {
    if (typeof action !== "function")
      throw new TypeError(`action must be a function, not ${typeof action}`);
    if (this.proposal && !this.proposal.valueTypes) return this.claimAndRun(action, () => []);
    return this.runValidated((approved) => this.#decodeApproved(approved), action);
  }

  /**
   * Calls `validate` with the approved JSON. If it throws for an edit, the review reopens with the
   * error's message and this throws `NotApproved` as `pending`. It claims nothing.
   */
  async validate(validate: (approved: Artefact) => unknown): Promise<void> {
    await this.validateApproval(validate, () => []);
  }

  /** `validate`, then `run` of that same artefact. `action` receives the result of `validate`. */
  async runValidated<Input, Result>(
    validate: (approved: Artefact) => Input,
    action: (input: Awaited<Input>) => Result,
  ): Promise<Awaited<Result>> {
    const [approval, input] = await this.validateApproval(validate, () => []);
    return this.claimAndRun(
      () => action(input as Awaited<Input>),
      () => [],
      approval,
    );
  }

  /** @internal Does not call `validate` if the approval has been claimed. */
  async validateApproval(
    validate: (approved: Artefact) => unknown,
    listSecrets: () => Secret[],
  ): Promise<[Standing, unknown]> {
    const { native } = this.gate;
    const response = await native.getApproval(this.taskId);
    const approval = await this.#readResult<Standing>(response);
    if (approval.claim) return [approval, undefined];
    try {
      return [approval, await validate((approval.artefact ?? null) as Artefact)];
    } catch (error) {
      if (!approval.edited || error instanceof CoordinatorError) throw error;
      // Parsed again because `validate` may have mutated it.
      const artefact = JSON.stringify(parseResult<Standing>(response).artefact ?? null);
      const secrets = JSON.stringify(listSecrets());
      const reason = await this.#readResult<string>(
        native.refuseEdit(approval.task_id, artefact, formatError(error), secrets),
      );
      const message = `Not approved (pending): the edit was refused, and is under review again: ${reason}`;
      throw new EditRefused(E.NOT_APPROVED, message, { outcome: "pending", reason });
    }
  }

  async #decodeApproved(approved: Artefact): Promise<Artefact> {
    if (!this.proposal) {
      const task = await this.#readResult<TaskDescription>(
        this.gate.native.getRequest(this.taskId),
      );
      const valueTypes = task.routing_hints?.value_types;
      this.proposal = Array.isArray(valueTypes) ? { input: task.input, valueTypes } : {};
    }
    const { input, valueTypes } = this.proposal;
    if (!valueTypes) return approved;
    return applyEdit(restoreValueTypes(structuredClone(input), valueTypes), approved) as Artefact;
  }

  /** @internal Redacts the values from `listSecrets` from the settlement. */
  async claimAndRun<Result>(
    action: (approved: Artefact) => Result,
    listSecrets: () => Secret[],
    approval?: Standing,
  ): Promise<Awaited<Result>> {
    const { native, pendingSettlements } = this.gate;
    await pendingSettlements.get(this.taskId);
    const response = await (approval?.artefact_digest && !approval.claim
      ? native.claim(approval.task_id, approval.artefact_digest)
      : native.claim(this.taskId));
    const claim = await this.#readResult<ClaimResult<Artefact, Awaited<Result>>>(response);
    if (!("token" in claim)) return claim.finished;

    const serializeToken = () => {
      const secrets = listSecrets();
      // Only redaction needs the artefact. It is parsed again because `action` may have mutated it.
      const artefact =
        secrets.length > 0 ? parseResult<typeof claim>(response).token.artefact : null;
      return JSON.stringify({ ...claim.token, artefact, secrets });
    };
    const settler: Settler = {
      recordSuccess: (result) =>
        this.#settle(native.recordSuccess(serializeToken(), ...serializeResult(result))),
      recordFailure: (error) =>
        this.#settle(native.recordFailure(serializeToken(), formatError(error))),
    };
    let result: Awaited<Result>;
    try {
      result = await action(claim.token.artefact);
    } catch (error) {
      await settler.recordFailure(error);
      throw error;
    }
    if (isGenerator(result)) return relayGenerator(result, settler) as Awaited<Result>;
    await settler.recordSuccess(result);
    return result;
  }

  /** Responds to a `revise` outcome with a new artefact, which starts a new round. */
  async revise(artefact: Artefact): Promise<void> {
    const json = toArtefactJson(artefact);
    const proposal = createProposal(artefact, json);
    await this.#readResult(this.gate.native.revise(this.taskId, json));
    this.proposal = proposal;
  }

  /** Withdraws the request, after which it cannot be claimed. */
  async withdraw(reason?: string): Promise<void> {
    await this.#readResult(this.gate.native.withdraw(this.taskId, reason));
  }

  async #readResult<Result>(response: string | Promise<string>): Promise<Result> {
    return parseResult(this.gate.coordinator.connection.flushListeners(await response));
  }

  /** Warns on failure, since an exception would suggest that the action did not run. */
  async #settle(response: Promise<string>): Promise<void> {
    const settlement = this.#readResult<void>(response).catch((error) =>
      emitWarning(`${this.taskId} ran, but stays unsettled on the log`, error),
    );
    this.gate.pendingSettlements.set(this.taskId, settlement);
    await settlement;
    this.gate.pendingSettlements.delete(this.taskId);
  }
}

function serializeResult(result: unknown): [json?: string, errorMessage?: string] {
  try {
    return [toArtefactJson(result ?? null)];
  } catch (error) {
    return [undefined, formatError(error)];
  }
}
