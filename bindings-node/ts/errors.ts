import type { Claim, ReviewOutcome } from "./methods.js";

export interface RpcError {
  code: number;
  message: string;
  data?: unknown;
}

/** A call returned a JSON-RPC error and changed nothing. */
export class CoordinatorError extends Error {
  // Each name is a literal, because a minifier renames classes.
  override name = "CoordinatorError";

  constructor(
    readonly code: number,
    message: string,
    readonly data?: unknown,
  ) {
    super(message);
  }
}

/** The action did not run, because the review is not approved. */
export class NotApproved extends CoordinatorError {
  override name = "NotApproved";
  declare readonly data: { outcome: ReviewOutcome; reason?: string | null };

  get outcome(): ReviewOutcome {
    return this.data.outcome;
  }

  /** The reviewer's reason, if any. */
  get reason(): string | undefined {
    return this.data.reason ?? undefined;
  }
}

/** The action did not run, because another call has claimed the approval. */
export class AlreadyClaimed extends CoordinatorError {
  override name = "AlreadyClaimed";
  declare readonly data: { claim: Claim };

  get claim(): Claim {
    return this.data.claim;
  }
}

/** The claimed run is in progress, or its process died. */
export class RunUnsettled extends AlreadyClaimed {
  override name = "RunUnsettled";
}

/** The claimed run threw an error. */
export class RunFailed extends AlreadyClaimed {
  override name = "RunFailed";
}

/** A value cannot be serialized for the log. The message gives its path. */
export class NoJsonForm extends TypeError {
  override name = "NoJsonForm";
}

const GATE_ERRORS = new Map<unknown, typeof CoordinatorError>([
  ["not_approved", NotApproved],
  ["unsettled", RunUnsettled],
  ["failed_before", RunFailed],
]);

function createError({ code, message, data }: RpcError): CoordinatorError {
  const ErrorClass =
    GATE_ERRORS.get((data as { gate?: unknown } | undefined)?.gate) ?? CoordinatorError;
  return new ErrorClass(code, message, data);
}

/** Returns a response's result, or throws its error. */
export function unwrapResult<Result>({
  result,
  error,
}: {
  result?: unknown;
  error?: RpcError;
}): Result {
  if (error) throw createError(error);
  return result as Result;
}

/** `unwrapResult` for a serialized response. */
export function parseResult<Result>(response: string): Result {
  return unwrapResult(JSON.parse(response));
}

/** Runs a native constructor, whose error message is a serialized JSON-RPC error. */
export function callNativeConstructor<Instance>(construct: () => Instance): Instance {
  try {
    return construct();
  } catch (error) {
    const { message } = error as Error;
    throw message.startsWith("{") ? createError(JSON.parse(message)) : error;
  }
}

/** Reports an error that has no caller to receive it. */
export function emitWarning(context: string, error: unknown): void {
  const detail = error instanceof Error ? error.stack : undefined;
  process.emitWarning(`${context}: ${formatError(error)}`, { type: "ChapWarning", detail });
}

/** Converts any thrown value to text, including one for which `String` throws. */
export function formatError(thrown: unknown): string {
  try {
    return String(thrown);
  } catch {
    return Object.prototype.toString.call(thrown);
  }
}
