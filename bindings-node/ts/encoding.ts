/** The JSON forms of values that only the gate carries: large numbers, and sets. */
import { types } from "./builtins.js";
import { NoJsonForm } from "./errors.js";
import { hasToJson, isObject } from "./reflection.js";
import { MAX_DEPTH, toJson } from "./values.js";

/** A number beyond 2^53 - 1 is written with 16 digits or more, or with a positive exponent. */
const MAY_HOLD_LARGE_NUMBER = /(^|[:,[])-?(\d{16}|[\d.]+e\+)/;

/** Whether `value` is a finite number that the wire refuses, because JSON could round it. */
export function isLargeNumber(value: unknown): boolean {
  const isNumber = typeof value === "bigint" || Number.isFinite(value);
  return isNumber && Math.abs(Number(value)) > Number.MAX_SAFE_INTEGER;
}

/** `toJson`, with a large number as a plain decimal string and a `Set` as a sorted array. */
export function toArtefactJson(value: unknown): string {
  let firstError: unknown;
  try {
    const json = toJson(value);
    if (!MAY_HOLD_LARGE_NUMBER.test(json)) return json;
  } catch (error) {
    if (!(error instanceof NoJsonForm)) throw error;
    firstError = error;
  }
  try {
    return toJson(encodeValue(value, "", new Set()));
  } catch (error) {
    // For a cycle or excessive depth, the first error has the path.
    throw error instanceof RangeError ? (firstError ?? error) : error;
  }
}

/** Returns `undefined` if `value` has no JSON form. */
export function tryToArtefactJson(value: unknown): string | undefined {
  try {
    return toArtefactJson(value);
  } catch {
    return undefined;
  }
}

/** Returns `value` as a reviewer sees it, or throws `NoJsonForm`. */
export function toArtefact(value: unknown): unknown {
  return JSON.parse(toArtefactJson(value));
}

/** Orders a set by its members' JSON forms, so that equal sets give equal artefacts. */
export function sortSet(members: Set<unknown>, ancestors = new Set<unknown>()): unknown[] {
  const sortKeys = (_: string, value: unknown) =>
    isObject(value) && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([left], [right]) => (left < right ? -1 : 1)))
      : value;
  const entries = [...members].map((member) => {
    const form = JSON.parse(toJson([encodeValue(member, "", ancestors)]))[0];
    const rank = ["number", "string", typeof form].indexOf(typeof form);
    return { member, rank, key: rank < 2 ? form : JSON.stringify(form, sortKeys) };
  });
  entries.sort((a, b) => a.rank - b.rank || Number(a.key > b.key) - Number(a.key < b.key));
  return entries.map(({ member }) => member);
}

function formatLargeNumber(value: number | bigint): string {
  const [mantissa = "", exponent = "0"] = String(value).split("e+");
  const [whole, fraction = ""] = mantissa.split(".");
  return whole + fraction.padEnd(Number(exponent), "0");
}

/** Leaves a value that has no JSON form as it is, for `toJson` to report with its path. */
function encodeValue(original: unknown, key: string, ancestors: Set<unknown>): unknown {
  const value = hasToJson(original)
    ? (original as { toJSON(key: string): unknown }).toJSON(key)
    : original;
  if (isLargeNumber(value)) return formatLargeNumber(value as number | bigint);
  if (!isObject(value) || types.isBoxedPrimitive(value)) return value;
  if (ancestors.has(value) || ancestors.size > MAX_DEPTH) throw new RangeError("a cycle");
  const isEmpty = !Array.isArray(value) && !types.isSet(value) && Object.keys(value).length === 0;
  if (isEmpty) return types.isTypedArray(value) ? {} : value;
  ancestors.add(value);
  const items = types.isSet(value) ? sortSet(value, ancestors) : value;
  const encoded = Array.isArray(items)
    ? items.map((item, index) => encodeValue(item, String(index), ancestors))
    : Object.fromEntries(
        Object.entries(items).map(([name, member]) => [name, encodeValue(member, name, ancestors)]),
      );
  ancestors.delete(value);
  return encoded;
}
