/** Copies an argument, so that the caller cannot change it while it is under review. */
import { types } from "./builtins.js";
import { tryToArtefactJson } from "./encoding.js";
import { countPrivateFields, hasToJson, isObject, isOpaque, isPlainObject } from "./reflection.js";
import { MAX_DEPTH } from "./values.js";

type Clone = (value: unknown) => unknown;

/**
 * Returns a deep copy with the same prototypes, property attributes and key order. It shares
 * opaque objects, and class instances in hidden properties, which are usually service clients.
 */
export function createSnapshot<Value>(root: Value): Value {
  const copies = new Map<object, object>();

  function cloneValue(value: unknown, depth: number, isHidden: boolean): unknown {
    if (!isObject(value) || depth > MAX_DEPTH) return value;
    if (copies.has(value)) return copies.get(value);
    const builtin = createBuiltinCopy(value);
    if (!builtin && (isOpaque(value) || (isHidden && !isPlainObject(value)))) return value;
    const copy = Object.setPrototypeOf(builtin ?? {}, Object.getPrototypeOf(value));
    copies.set(value, copy);
    copyEntries(value, copy, (entry) => cloneValue(entry, depth + 1, isHidden));
    // The indices of a typed array and the internal symbols of a URL are copied already.
    if (types.isArrayBufferView(value) || isUrlType(value)) return copy;

    for (const key of Reflect.ownKeys(value)) {
      let descriptor = Object.getOwnPropertyDescriptor(value, key) as PropertyDescriptor;
      const isVisible = descriptor.enumerable && typeof key === "string";
      if (descriptor.get && isVisible) {
        // A getter may read state outside the object, so it is evaluated once.
        descriptor = { value: value[key], enumerable: true, writable: true, configurable: true };
      }
      if ("value" in descriptor) {
        descriptor.value = cloneValue(descriptor.value, depth + 1, isHidden || !isVisible);
      }
      Object.defineProperty(copy, key, descriptor);
    }
    if (!Object.isExtensible(value)) Object.preventExtensions(copy);
    if (hasToJson(value) && tryToArtefactJson(copy) !== tryToArtefactJson(value))
      copies.set(value, value);
    return copies.get(value);
  }

  return cloneValue(root, 0, false) as Value;
}

function isUrlType(value: object): boolean {
  return value instanceof URL || value instanceof URLSearchParams;
}

/** Returns an object with the internal slots of `value`, if it has a copyable built-in type. */
function createBuiltinCopy(value: object): object | undefined {
  if (isPlainObject(value)) return undefined;
  if (countPrivateFields(value) > 0 && !isUrlType(value)) return undefined;
  if (Array.isArray(value)) return [];
  if (types.isMap(value)) return new Map();
  if (types.isSet(value)) return new Set();
  if (types.isDate(value)) return new Date(value.getTime());
  if (types.isRegExp(value)) return new RegExp(value);
  if (types.isArrayBuffer(value)) return value.slice(0);
  if (types.isTypedArray(value)) return Uint8Array.prototype.slice.call(value);
  if (value.constructor === URL) return new URL(value as URL);
  if (value.constructor === URLSearchParams) return new URLSearchParams(value as URLSearchParams);
  return undefined;
}

function copyEntries(source: object, target: object, clone: Clone): void {
  if (types.isMap(source)) {
    // Keys and set members are compared by identity, so they are not cloned.
    for (const [key, entry] of source) Map.prototype.set.call(target, key, clone(entry));
  } else if (types.isSet(source)) {
    for (const member of source) Set.prototype.add.call(target, member);
  }
}
