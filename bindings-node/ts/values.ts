import { types } from "./builtins.js";
import { NoJsonForm } from "./errors.js";
import { hasToJson, isObject, isPlainObject } from "./reflection.js";

/** `JSON.stringify`, but a value that it would turn into `null` or `{}` throws `NoJsonForm`. */
export function toJson(value: unknown): string {
  let text: string | undefined;
  try {
    text = JSON.stringify(value);
  } catch {
    validateValue(value, [], []);
    return JSON.stringify(value, (_, member) =>
      typeof member === "bigint" ? Number(member) : member,
    );
  }
  if (text === undefined) return throwNoJsonForm([], typeof value);
  // Every lossy value serializes to one of these, so most values need no traversal.
  const mayBeLossy = text.includes("null") || text.includes("{}");
  // `JSON.stringify` is iterative and accepts any depth. Each level takes two characters.
  if (mayBeLossy || (text.length > 2 * MAX_DEPTH && mayExceedDepth(value, 0)))
    validateValue(value, [], []);
  return text;
}

/** Returns `undefined` if `value` has no JSON form. */
export function tryToJson(value: unknown): string | undefined {
  try {
    return toJson(value);
  } catch {
    return undefined;
  }
}

/** A fast filter for the full validation, which also follows `toJSON`. */
function mayExceedDepth(value: unknown, depth: number): boolean {
  if (!isObject(value)) return false;
  if (depth > MAX_DEPTH || hasToJson(value)) return true;
  for (const member of Array.isArray(value) ? value : Object.values(value)) {
    if (typeof member === "object" && mayExceedDepth(member, depth + 1)) return true;
  }
  return false;
}

export type Path = (string | number)[];

/** Far past what the coordinator takes, and short of what overflows the stack. */
export const MAX_DEPTH = 1000;

export function formatPath(path: Path): string {
  const steps = path.map((step) => (typeof step === "number" ? `[${step}]` : `.${step}`));
  return `$${steps.join("")}`;
}

function throwNoJsonForm(path: Path, description: string): never {
  throw new NoJsonForm(`${formatPath(path)} has no JSON form: it is ${description}`);
}

function validateValue(original: unknown, path: Path, ancestors: object[]): void {
  const value = unwrapValue(original, path);
  if (typeof value === "number") {
    if (!Number.isFinite(value)) throwNoJsonForm(path, String(value));
  } else if (typeof value === "bigint") {
    if (!Number.isSafeInteger(Number(value))) throwNoJsonForm(path, "a BigInt beyond 2^53 - 1");
  } else if (typeof value === "function" || typeof value === "symbol") {
    // As a property it is omitted, like `undefined`.
    if (typeof path.at(-1) === "number") throwNoJsonForm(path, `a ${typeof value}`);
  } else if (typeof value === "object" && value !== null) {
    validateMembers(value, path, ancestors);
  }
}

function unwrapValue(value: unknown, path: Path): unknown {
  if (typeof value !== "object" || value === null) return value;
  const { toJSON } = value as { toJSON?: unknown };
  if (typeof toJSON === "function") return toJSON.call(value, String(path.at(-1) ?? ""));
  return value.constructor !== Object && types.isBoxedPrimitive(value) ? value.valueOf() : value;
}

function validateMembers(value: object, path: Path, ancestors: object[]): void {
  if (ancestors.includes(value)) throwNoJsonForm(path, "a cycle");
  if (ancestors.length > MAX_DEPTH) throwNoJsonForm(path.slice(0, 8), "nested too deeply");
  const keys = Array.isArray(value) ? [...value.keys()] : Object.keys(value);
  if (keys.length === 0 && !Array.isArray(value) && !isPlainObject(value)) {
    throwNoJsonForm(path, `an instance of ${value.constructor?.name}`);
  }
  ancestors.push(value);
  for (const key of keys) {
    path.push(key);
    validateValue((value as Record<string, unknown>)[key], path, ancestors);
    path.pop();
  }
  ancestors.pop();
}

/** Renames the keys for the core: `enableChain` becomes `enable_chain`. */
export function toSnakeCaseKeys(options: object): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(options).map(([name, value]) => [toSnakeCase(name), value]),
  );
}

export function toSnakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
}
