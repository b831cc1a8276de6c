/** Finds the scalars in values that a reviewer never sees. The runtime redacts them. */
import { types } from "./builtins.js";
import { tryToArtefactJson } from "./encoding.js";
import { native } from "./native.js";
import { hasToJson, isObject, isPlainObject, listReadableFields } from "./reflection.js";

export type Secret = string | number;

const MAX_VISITED_VALUES = 10_000;
const MAX_BUFFER_BYTES = 1 << 14;
const MASK = /[*•…]|xx|##|\.\.\./i;

/**
 * Which scalars under a value are secret:
 * - `all`: every one.
 * - `fields`: the same, inside a class instance. A further instance is searched for `credentials`.
 * - `credentials`: those under a name such as `apiKey`.
 * - `hidden`: those that the value's JSON form omits.
 */
type Scope = "all" | "fields" | "credentials" | "hidden";
type Entry = [value: unknown, scope: Scope];

/** Searches breadth first, so that one large value does not use up the limit before the others. */
export function collectSecrets(
  input: unknown,
  extraArguments: unknown[],
  instance: unknown,
): Secret[] {
  const roots: Entry[] = [
    [extraArguments, "all"],
    [instance, "credentials"],
    [input, "hidden"],
  ];
  const secrets = new Set<Secret>();
  for (const root of roots) {
    const queue = [root];
    const visited = new Map<object, Set<Scope>>();
    for (const [value, scope] of queue) {
      if (scope === "all" || scope === "fields")
        for (const secret of listScalars(value)) secrets.add(secret);
      if (scope === "credentials")
        for (const secret of listUrlPasswords(value)) secrets.add(secret);
      if (!isObject(value) || types.isArrayBufferView(value)) continue;
      const scopes = visited.getOrInsertComputed(value, () => new Set());
      if (scopes.has(scope)) continue;
      scopes.add(scope);
      try {
        const capacity = Math.max(0, MAX_VISITED_VALUES - queue.length);
        queue.push(...listChildren(value, scope).slice(0, capacity));
      } catch {
        // A revoked proxy must not prevent the settlement.
      }
    }
  }
  return [...secrets];
}

function listChildren(value: object, scope: Scope): Entry[] {
  const isArray = Array.isArray(value);
  const properties = listReadableFields(value).filter(([key]) => !isArray || key !== "length");
  if (scope === "hidden") {
    if (types.isSet(value)) return [...value].map((member) => [member, "hidden"]);
    const shown = hasToJson(value) ? JSON.parse(tryToArtefactJson(value) ?? "null") : undefined;
    return properties.map(([key, member]) => {
      const isHidden =
        shown === undefined ? !isSerialized(value, key) : isOmitted(shown, key, member);
      return [member, isHidden ? "fields" : "hidden"];
    });
  }
  const entries = listEntries(value);
  const isContainer = isArray || entries !== undefined || isPlainObject(value);
  const childScope = isContainer ? scope : scope === "all" ? "fields" : "credentials";
  return [...properties, ...(entries ?? [])].map(([key, member]) => {
    const isCredential = typeof key === "string" && native.isSecretName(key);
    return [member, isCredential && childScope === "credentials" ? "fields" : childScope];
  });
}

function listEntries(value: object): [unknown, unknown][] | undefined {
  if (value instanceof URL) return [...value.searchParams];
  const isCollection =
    types.isMap(value) ||
    types.isSet(value) ||
    value instanceof URLSearchParams ||
    Object.prototype.toString.call(value) === "[object Headers]";
  return isCollection ? [...(value as Map<unknown, unknown>).entries()] : undefined;
}

function isSerialized(owner: object, key: string | symbol): boolean {
  return typeof key === "string" && Object.prototype.propertyIsEnumerable.call(owner, key);
}

function containsJson(container: unknown, json: string | undefined): boolean {
  if (JSON.stringify(container) === json) return true;
  return (
    isObject(container) && Object.values(container).some((member) => containsJson(member, json))
  );
}

/** Whether `shown`, the result of its owner's `toJSON`, omits or masks the field `key`. */
function isOmitted(shown: unknown, key: string | symbol, member: unknown): boolean {
  if (containsJson(shown, tryToArtefactJson(member))) return false;
  const shownMember = isObject(shown) && !Array.isArray(shown) ? shown[key] : shown;
  // A number that `toJSON` only formats, such as cents or a decimal's digits, is not a secret.
  const isNumeric = [member].flat().every((item) => ["number", "bigint"].includes(typeof item));
  const shownJson = JSON.stringify(shownMember) ?? "";
  return !(isNumeric && /\d/.test(shownJson) && !MASK.test(shownJson));
}

function listScalars(value: unknown): Secret[] {
  if (typeof value === "number") return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? [value] : [];
  if (typeof value === "bigint") return [String(value)];
  if (types.isUint8Array(value) && value.length <= MAX_BUFFER_BYTES) {
    return (["utf8", "hex", "base64"] as const).map((encoding) =>
      Buffer.from(value).toString(encoding),
    );
  }
  if (typeof value !== "string" && !(value instanceof URL)) return [];
  const text = String(value).toWellFormed();
  return [text, text.replace(/^(Bearer|Basic) /i, ""), ...listUrlPasswords(text)];
}

function listUrlPasswords(value: unknown): string[] {
  const url = typeof value === "string" && value.includes("@") ? URL.parse(value) : value;
  return url instanceof URL && url.password ? [url.password] : [];
}
