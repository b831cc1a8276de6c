/** Classifies the functions and objects that a caller passes to `guard`. */
import { EventEmitter, types } from "./builtins.js";

export function isObject(value: unknown): value is Record<PropertyKey, unknown> {
  return typeof value === "object" && value !== null;
}

/** Also true of an object literal from another realm. */
export function isPlainObject(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

export function hasToJson(value: unknown): boolean {
  return isObject(value) && typeof value.toJSON === "function";
}

export function getSource(callable: unknown): string {
  return typeof callable === "function" ? Function.prototype.toString.call(callable) : "";
}

/** Returns the own data properties of `value`, without evaluating a getter. */
export function listDataProperties(value: object): [string | symbol, unknown][] {
  return Reflect.ownKeys(value).flatMap((key) => {
    const descriptor = Object.getOwnPropertyDescriptor(value, key);
    return descriptor && "value" in descriptor ? [[key, descriptor.value]] : [];
  });
}

const PRIVATE_FIELD_GETTER = /^get [\w$]+\(\)\s*\{\s*return this\.#[\w$]+;?\s*\}$/;

/** Returns the data properties of `value`, and each private field that a getter only returns. */
export function listReadableFields(value: object): [string | symbol, unknown][] {
  const fields = listDataProperties(value);
  if (countPrivateFields(value) === 0) return fields;
  for (let owner = Object.getPrototypeOf(value); owner; owner = Object.getPrototypeOf(owner)) {
    for (const [name, { get }] of Object.entries(Object.getOwnPropertyDescriptors(owner))) {
      try {
        if (PRIVATE_FIELD_GETTER.test(getSource(get))) fields.push([name, get?.call(value)]);
      } catch {
        // A proxy does not have the private fields of its target.
      }
    }
  }
  return fields;
}

/** `this.#name`, and the `WeakMap` that a compiler substitutes for it. */
const PRIVATE_ACCESS = /\.#[\w$]+|[\w$]+\.set\(this,|(?:__privateAdd|FieldInitSpec)\(this, ?\w+/g;
const privateNamesByPrototype = new WeakMap<object, string[]>();

function listPrivateNames(prototype: object | null): string[] {
  if (prototype === null) return [];
  return privateNamesByPrototype.getOrInsertComputed(prototype, () => {
    const source = getSource(Object.getOwnPropertyDescriptor(prototype, "constructor")?.value);
    const ownNames = new Set(source.match(PRIVATE_ACCESS));
    return [...ownNames, ...listPrivateNames(Object.getPrototypeOf(prototype))];
  });
}

/** Reflection cannot list private fields, so this reads the source of the classes of `value`. */
export function countPrivateFields(value: object): number {
  return listPrivateNames(Object.getPrototypeOf(value)).length;
}

export function capturesThis(member: unknown): boolean {
  if (typeof member !== "function" || member.prototype) return false;
  return member.name.startsWith("bound ") || /^[^{]*=>.*\bthis\b/s.test(getSource(member));
}

function hasNativeState(value: object): boolean {
  let prototype = Object.getPrototypeOf(value);
  for (
    ;
    prototype && Object.getPrototypeOf(prototype);
    prototype = Object.getPrototypeOf(prototype)
  ) {
    const source = getSource(Object.getOwnPropertyDescriptor(prototype, "constructor")?.value);
    if (source.endsWith("{ [native code] }")) return true;
  }
  return false;
}

/** Whether `value` has state outside its properties. */
export function hasInternalState(value: object): boolean {
  if (isPlainObject(value)) return false;
  return (
    value instanceof EventEmitter ||
    value instanceof EventTarget ||
    countPrivateFields(value) > 0 ||
    hasNativeState(value)
  );
}

/** Whether a property-by-property copy of `value` would lack state, or refer to the original. */
export function isOpaque(value: object): boolean {
  if (isPlainObject(value)) return false;
  return (
    hasInternalState(value) || listDataProperties(value).some(([, member]) => capturesThis(member))
  );
}

/** Throws unless the body of `callable` runs when it is called. */
export function checkCallable(callable: unknown, parameterName: string): void {
  if (typeof callable !== "function") {
    const hint = isObject(callable) && "execute" in callable ? ": pass its execute function" : "";
    throw new TypeError(`${parameterName} must be a function, not ${typeof callable}${hint}`);
  }
  // A bound or proxied generator function keeps only the tag.
  const tag = Object.prototype.toString.call(callable);
  if (types.isGeneratorFunction(callable) || tag.endsWith("GeneratorFunction]")) {
    throw new TypeError(
      `${parameterName} must not be a generator function, whose body runs after the call returns: ` +
        "pass a function that consumes the generator",
    );
  }
  if (callable.prototype && /^class\b/.test(getSource(callable))) {
    throw new TypeError(`${parameterName} must be a function, not the class ${callable.name}`);
  }
}
