/**
 * Records the types that an artefact's JSON does not show, so that any process can restore them.
 * The record is the task's `routing_hints.value_types`, which the Python binding also reads.
 */
import { types } from "./builtins.js";
import { isLargeNumber, sortSet } from "./encoding.js";
import { hasToJson, isObject } from "./reflection.js";
import type { Path } from "./values.js";

/** Children come before their parents. */
export type ValueTypes = [path: Path, typeName: string][];

const TYPED_ARRAYS = [
  ...[Int8Array, Uint8Array, Uint8ClampedArray, Int16Array, Uint16Array, Int32Array, Uint32Array],
  ...[Float32Array, Float64Array, BigInt64Array, BigUint64Array],
];

function getTypeName(value: unknown): string | undefined {
  if (typeof value === "bigint") return "integer";
  if (!isObject(value)) return isLargeNumber(value) ? "float" : undefined;
  if (Buffer.isBuffer(value)) return "Buffer";
  if (ArrayBuffer.isView(value)) return TYPED_ARRAYS.find((type) => value instanceof type)?.name;
  return value instanceof Set && !hasToJson(value) ? "set" : undefined;
}

/** `root` must have a JSON form. */
export function listValueTypes(root: unknown): ValueTypes {
  const valueTypes: ValueTypes = [];
  const path: Path = [];

  function visitValue(value: unknown): void {
    const typeName = getTypeName(value);
    if (isObject(value) && !ArrayBuffer.isView(value) && !hasToJson(value)) {
      const container = typeName === "set" && types.isSet(value) ? sortSet(value) : value;
      for (const key of Array.isArray(container) ? container.keys() : Object.keys(container)) {
        path.push(key);
        visitValue((container as Record<string, unknown>)[key]);
        path.pop();
      }
    }
    if (typeName) valueTypes.push([[...path], typeName]);
  }

  visitValue(root);
  return valueTypes;
}

function decodeValue(value: unknown, typeName: string): unknown {
  if (typeName === "integer") return BigInt(value as string);
  if (typeName === "float") return Number(value);
  if (typeName === "set" || typeName === "frozenset") return new Set(value as unknown[]);
  if (typeName === "Buffer") return Buffer.from((value as { data: number[] }).data);
  const type = TYPED_ARRAYS.find(({ name }) => name === typeName);
  return type ? (type as Uint8ArrayConstructor).from(Object.values(value as object)) : value;
}

/** Decodes `artefact` in place. A part whose type is unknown here stays as JSON. */
export function restoreValueTypes(artefact: unknown, valueTypes: ValueTypes): unknown {
  const root = [artefact];
  for (const [path, typeName] of valueTypes) {
    let [parent, value, key]: [unknown, unknown, string | number] = [root, artefact, 0];
    for (const step of path) {
      [parent, key] = [value, step];
      value = isObject(parent) && Object.hasOwn(parent, key) ? parent[key] : undefined;
    }
    if (value === undefined) continue;
    Object.defineProperty(parent, key, { value: decodeValue(value, typeName) });
  }
  return root[0];
}
