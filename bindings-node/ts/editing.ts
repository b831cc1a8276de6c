/** Applies the runtime's `EditPlan` to the caller's own objects, copying only the edited paths. */
import { createInstance } from "./bound-methods.js";
import { isDeepStrictEqual, types } from "./builtins.js";
import { isLargeNumber, sortSet, toArtefactJson, tryToArtefactJson } from "./encoding.js";
import { parseResult } from "./errors.js";
import { native } from "./native.js";
import {
  capturesThis,
  countPrivateFields,
  hasInternalState,
  hasToJson,
  isObject,
  isOpaque,
  isPlainObject,
  listDataProperties,
} from "./reflection.js";
import { formatPath, type Path } from "./values.js";

type ObjectPlan = { members: Record<string, EditPlan>; removed: string[] };
type ArrayPlan = { items: { source?: number | null; is_ambiguous?: boolean; plan: EditPlan }[] };

/**
 * `members` has only the changed and added names. `source` is an item's index before the edit, and
 * `is_ambiguous` is set if a removed item is as likely its source.
 */
export type EditPlan = "keep" | "replace" | ObjectPlan | ArrayPlan;

/** The reviewer's value at one path. */
interface Edit {
  approved: unknown;
  /** A validator's output for `approved`, if there is a validator. */
  parsed: unknown;
  path: Path;
}

const ISO_8601 = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:?\d\d)?)?$/i;

/** By type, the strings that `from` parses without discarding a time or an offset. */
const TEMPORAL_FORMATS: Record<string, RegExp> = {
  Instant: /./,
  ZonedDateTime: /./,
  Duration: /./,
  PlainDateTime: /^\d{4}-\d\d-\d\d([T ][\d:.]+)?$/i,
  PlainTime: /^\d\d:[\d:.]+$/,
};

/** Describes the changes from the JSON form of `proposed` to that of `approved`. */
export function planEdit(proposed: unknown, approved: unknown): EditPlan {
  return parseResult(native.planEdit(toArtefactJson(proposed), toArtefactJson(approved)));
}

/**
 * Returns `value` with the changes that make its JSON form `approved`. Unchanged parts are shared,
 * and changed parts keep their types. `parsed`, a validator's output for `approved`, supplies types
 * and defaults but never a transformed value. Throws `TypeError` if a change does not fit.
 */
export function applyEdit<Value>(value: Value, approved: unknown, parsed?: unknown): Value {
  return applyPlan(value, planEdit(value, approved), { approved, parsed, path: [] }) as Value;
}

function applyPlan(value: unknown, plan: EditPlan, edit: Edit): unknown {
  if (plan === "keep") return value;
  if (edit.approved === null) return coerceToParsedType(value, edit);
  if (typeof value === "bigint") return restoreBigInt(edit);
  if (typeof value === "number" && typeof edit.approved === "string") {
    if (isNumericText(edit.approved, value)) return Number(edit.approved);
    if (isLargeNumber(value)) throw createEditError(edit, "a number cannot hold this text");
  }
  if (types.isSet(value) && !hasToJson(value)) return editSet(value, plan, edit);
  if (types.isDate(value)) return restoreDate(value, edit);
  if (types.isTypedArray(value)) return restoreTypedArray(value, edit);
  if (hasToJson(value)) return editSerializable(value as object, plan, edit);
  if (plan === "replace") return restoreValue(undefined, edit, value);
  if ("items" in plan) return editArray(value as unknown[], plan, edit);
  const edited = hasInternalState(value as object)
    ? undefined
    : editObject(value as object, plan, edit);
  return edited ?? reconstructInstance(value as object, edit);
}

function createEditError({ path }: Edit, reason: string): TypeError {
  return new TypeError(`the edit at ${formatPath(path)} cannot be applied: ${reason}`);
}

function getMember(container: unknown, key: string | number): unknown {
  return isObject(container) && Object.hasOwn(container, key) ? container[key] : undefined;
}

function selectChild({ approved, parsed, path }: Edit, key: string | number): Edit {
  return {
    approved: getMember(approved, key),
    parsed: isObject(parsed) && key in parsed ? parsed[key] : undefined,
    path: [...path, key],
  };
}

function getJsonForm(value: unknown): unknown {
  const json = tryToArtefactJson(value);
  return json === undefined ? undefined : JSON.parse(json);
}

function hasJsonForm(value: unknown, expected: unknown): boolean {
  return isDeepStrictEqual(getJsonForm(value), expected);
}

/**
 * Returns a shallow copy of `value` with `updates` set and `removed` deleted, even if frozen.
 * Returns `undefined` if its methods cannot be bound to the copy.
 */
function copyObject(
  value: object,
  updates: Map<PropertyKey, unknown>,
  removed: string[],
): object | undefined {
  const descriptors: PropertyDescriptorMap = Object.getOwnPropertyDescriptors(value);
  Object.setPrototypeOf(descriptors, null);
  for (const name of removed) delete descriptors[name];
  for (const [key, member] of updates) {
    const { writable = true, configurable = true } = descriptors[key] ?? {};
    const enumerable = !hasToJson(value) || (descriptors[key]?.enumerable ?? true);
    descriptors[key] = { value: member, enumerable, writable, configurable };
  }
  const copy = createInstance(value, descriptors);
  return Object.isExtensible(value) ? copy : Object.preventExtensions(copy);
}

/** A validator that drops a member has not checked it, and the name is probably misspelt. */
function checkMemberIsKnown(parent: Edit, name: string): void {
  if (isObject(parent.parsed) && isPlainObject(parent.parsed) && !(name in parent.parsed)) {
    throw createEditError(selectChild(parent, name), "the schema has no such member");
  }
}

function editObject(value: object, plan: ObjectPlan, edit: Edit): object | undefined {
  const updates = new Map<PropertyKey, unknown>();
  for (const [name, memberPlan] of Object.entries(plan.members)) {
    checkMemberIsKnown(edit, name);
    updates.set(name, applyPlan(getMember(value, name), memberPlan, selectChild(edit, name)));
  }
  for (const name of plan.removed) {
    const defaultValue = getMember(edit.parsed, name);
    if (defaultValue !== undefined) updates.set(name, defaultValue);
  }
  const removed = plan.removed.filter((name) => !updates.has(name));
  return copyObject(value, updates, removed);
}

/** Whether `value` holds anything that its JSON form does not show. */
function hasHiddenState(value: unknown): boolean {
  if (typeof value === "function" || typeof value === "symbol") return true;
  if (!isObject(value) || types.isTypedArray(value)) return false;
  if (types.isSet(value) && !hasToJson(value)) return [...value].some(hasHiddenState);
  if (hasToJson(value) && canReconstruct(value)) return false;
  const isArray = Array.isArray(value);
  if (!isArray && hasInternalState(value)) return true;
  const visibleKeys = new Set<PropertyKey>(Object.keys(value));
  const fields = listDataProperties(value).filter(
    ([key, member]) => !(isArray && key === "length") && !(isOpaque(value) && capturesThis(member)),
  );
  if (fields.some(([key]) => !visibleKeys.has(key))) return true;
  if (isArray && visibleKeys.size > value.length) return true;
  // Checked before the recursion, since a field that `toJSON` omits may be cyclic.
  if (hasToJson(value) && !hasJsonForm(Object.fromEntries(fields), getJsonForm(value))) return true;
  return fields.some(([, member]) => hasHiddenState(member));
}

function canReconstruct(value: object): boolean {
  // `isDeepStrictEqual`, which verifies a reconstruction, ignores non-enumerable properties.
  if (Object.getOwnPropertyNames(value).length > Object.keys(value).length) return false;
  try {
    reconstructInstance(value, { approved: getJsonForm(value), parsed: undefined, path: [] });
    return true;
  } catch {
    return false;
  }
}

/** Throws if an item could receive the hidden state, or the class, of a removed item. */
function checkSourcesAreUnambiguous(items: unknown[], plan: ArrayPlan, edit: Edit): void {
  const index = plan.items.findIndex((item) => item.is_ambiguous);
  if (index < 0) return;
  const classes = new Set(items.filter(isObject).map((item) => Object.getPrototypeOf(item)));
  if (classes.size > 1 || items.some(hasHiddenState)) {
    throw createEditError(
      selectChild(edit, index),
      "the item matches more than one proposed item, and the items have hidden state: " +
        "remove and edit items in separate steps, or ask for a revision",
    );
  }
}

function editArray(value: unknown[], plan: ArrayPlan, edit: Edit): unknown[] {
  checkSourcesAreUnambiguous(value, plan, edit);
  const isHomogeneous = new Set(value.map((item) => item?.constructor)).size === 1;
  const items = plan.items.map(({ source, plan: itemPlan }, index) => {
    const itemEdit = selectChild(edit, index);
    if (source != null && (itemPlan !== "replace" || isHomogeneous)) {
      return applyPlan(value[source], itemPlan, itemEdit);
    }
    return restoreValue(value[source ?? Math.min(index, value.length - 1)], itemEdit);
  });
  for (const [key, descriptor] of Reflect.ownKeys(value)
    .filter((key) => typeof key === "symbol" || !/^(\d+|length)$/.test(key))
    .map((key) => [key, Object.getOwnPropertyDescriptor(value, key)] as const)) {
    Object.defineProperty(items, key, descriptor as PropertyDescriptor);
  }
  Object.setPrototypeOf(items, Object.getPrototypeOf(value));
  return Object.isFrozen(value) ? (Object.freeze(items) as unknown[]) : items;
}

function editSet(value: Set<unknown>, plan: Exclude<EditPlan, "keep">, edit: Edit): Set<unknown> {
  if (plan === "replace" || !("items" in plan))
    throw createEditError(edit, "a Set requires an array");
  const items = new Set(editArray(sortSet(value), plan, edit));
  return Object.setPrototypeOf(items, Object.getPrototypeOf(value));
}

/** Text is a number only if that number, or the `template` that it replaces, is large. */
function isNumericText(text: unknown, template: number): boolean {
  if (typeof text !== "string" || !/^-?\d+(\.\d+)?(e[-+]?\d+)?$/i.test(text)) return false;
  // A number would round an edited integer such as 2^53 + 1.
  const isExact =
    /\D/.test(text.replace(/^-/, "")) || toArtefactJson(Number(text)).replaceAll('"', "") === text;
  return Number.isFinite(Number(text)) && isExact && [Number(text), template].some(isLargeNumber);
}

function getTypeName(value: unknown): string {
  return value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
}

/**
 * Returns the approved value in the type that the validator gave it, unless it has the type of
 * `original`. Throws if the validator also changed the value, since that may be a transform.
 */
function coerceToParsedType(original: unknown, edit: Edit): unknown {
  const { approved, parsed } = edit;
  const approvedType = getTypeName(approved);
  if (parsed === undefined || [parsed, original].map(getTypeName).includes(approvedType))
    return approved;
  if (!isObject(approved) && !isObject(parsed) && approved !== null) {
    if (String(parsed) === String(approved)) return parsed;
    // `Number` reads a blank string as 0, and rounds an integer beyond 2^53.
    const isDecimal = typeof approved === "string" && /^-?\d+(\.\d+)?$/.test(approved);
    if (isDecimal && Number(approved) === parsed && !isLargeNumber(parsed)) return parsed;
  }
  const expectedType =
    isObject(parsed) && hasToJson(parsed) ? parsed.constructor?.name : getTypeName(parsed);
  throw createEditError(edit, `expected type ${expectedType}, not ${approvedType}`);
}

/**
 * Builds a value that the reviewer added, or that replaces `original`. `template`, a sibling, gives
 * only its types.
 */
function restoreValue(template: unknown, edit: Edit, original = template): unknown {
  const { approved, parsed } = edit;
  if (parsed !== undefined && hasJsonForm(parsed, approved)) return parsed;
  if (types.isTypedArray(template) && isObject(approved)) return restoreTypedArray(template, edit);
  if (!isObject(approved) || hasToJson(template)) {
    const typed = template ?? parsed;
    try {
      if (typeof typed === "bigint") return restoreBigInt(edit);
      if (typeof typed === "number" && isNumericText(approved, typed)) return Number(approved);
      if (types.isDate(typed)) return restoreDate(typed, edit);
      if (hasToJson(typed)) return reconstructInstance(typed as object, edit);
    } catch {
      // An array may mix types, so a sibling's type is not binding.
    }
    return coerceToParsedType(original, edit);
  }
  if (parsed !== undefined && !isObject(parsed)) return coerceToParsedType(original, edit);
  if (Array.isArray(approved)) {
    const itemTemplate = types.isSet(template) ? sortSet(template)[0] : getMember(template, 0);
    const items = approved.map((_, index) => restoreValue(itemTemplate, selectChild(edit, index)));
    return types.isSet(template ?? parsed) ? new Set(items) : items;
  }
  const members = Object.keys(approved).map((name) => {
    checkMemberIsKnown(edit, name);
    return [name, restoreValue(getMember(template, name), selectChild(edit, name))];
  });
  const defaults = isObject(parsed) && isPlainObject(parsed) ? parsed : {};
  const restored = { ...defaults, ...Object.fromEntries(members) };
  const isRecord = isObject(template) && !isOpaque(template);
  return isRecord ? Object.setPrototypeOf(restored, Object.getPrototypeOf(template)) : restored;
}

function restoreBigInt(edit: Edit): bigint {
  const { approved } = edit;
  const isDigits = typeof approved === "string" && /^-?\d+$/.test(approved);
  if (isDigits || Number.isSafeInteger(approved)) return BigInt(approved as string | number);
  throw createEditError(edit, "a BigInt requires an integer");
}

function restoreDate(template: Date, edit: Edit): Date {
  const text = typeof edit.approved === "string" ? edit.approved : "";
  // The reviewer saw UTC, so a time without an offset is not local.
  const [, day = "", time = "00:00", offset = "Z"] = ISO_8601.exec(text) ?? [];
  const date = new Date(`${day}T${time}${offset}`);
  // `Date` turns 30 February into a day in March.
  if (Number.isNaN(date.getTime()) || !new Date(day).toISOString().startsWith(day)) {
    throw createEditError(edit, "a Date requires an ISO 8601 date or time");
  }
  return Object.setPrototypeOf(date, Object.getPrototypeOf(template));
}

function restoreTypedArray(value: NodeJS.TypedArray, edit: Edit): unknown {
  const elements = Buffer.isBuffer(value) ? getMember(edit.approved, "data") : edit.approved;
  const convert = types.isBigInt64Array(value) || types.isBigUint64Array(value) ? BigInt : Number;
  const numbers = Object.values(elements ?? {}).map((element) => convert(element as string));
  const restored = (value.constructor as Uint8ArrayConstructor).from(numbers as number[]);
  if (hasJsonForm(restored, edit.approved)) return restored;
  throw createEditError(edit, `the value is not a valid ${value.constructor.name}`);
}

/** Edits an object with `toJSON` through its fields or, failing that, through its constructor. */
function editSerializable(value: object, plan: Exclude<EditPlan, "keep">, edit: Edit): unknown {
  return (
    (hasInternalState(value) ? undefined : editFields(value, plan, edit)) ??
    reconstructInstance(value, edit)
  );
}

/** Returns `undefined` unless `toJSON` of the result shows every change. */
function editFields(value: object, plan: Exclude<EditPlan, "keep">, edit: Edit): unknown {
  const proposed = getJsonForm(value);
  const fields = new Map(listDataProperties(value));
  const findFields = (json: unknown) =>
    [...fields.keys()].filter((key) => hasJsonForm(fields.get(key), json));
  const updates = new Map<PropertyKey, unknown>();

  if (plan === "replace" || "items" in plan) {
    for (const key of findFields(proposed)) {
      updates.clear();
      const copy = copyObject(value, updates.set(key, applyPlan(fields.get(key), plan, edit)), []);
      if (hasJsonForm(copy, edit.approved)) return copy;
    }
    return undefined;
  }

  for (const [name, memberPlan] of Object.entries(plan.members)) {
    const oldJson = getMember(proposed, name);
    const matches = oldJson === undefined ? [] : findFields(oldJson);
    const namedKey = [name, `_${name}`].find((key) => fields.has(key));
    const key = namedKey ?? (matches.length === 1 ? matches[0] : undefined) ?? name;
    // A field that `toJSON` converts or masks has another structure than the plan.
    const fieldPlan = matches.includes(key) ? memberPlan : "replace";
    updates.set(key, applyPlan(fields.get(key), fieldPlan, selectChild(edit, name)));
  }
  const copy = copyObject(value, updates, plan.removed);
  const actual = getJsonForm(copy);
  const isApplied = (name: string) =>
    isDeepStrictEqual(getMember(actual, name), getMember(edit.approved, name)) ||
    (isTimeValue(updates.get(name)) && hasJsonForm(updates.get(name), getMember(actual, name)));
  return [...Object.keys(plan.members), ...plan.removed].every(isApplied) ? copy : undefined;
}

function getTemporalTypeName(value: unknown): string | undefined {
  return /^\[object Temporal\.(\w+)\]$/.exec(Object.prototype.toString.call(value))?.[1];
}

/** Whether `value` may print an edit in another notation than the reviewer's. */
function isTimeValue(value: unknown): boolean {
  return types.isDate(value) || getTemporalTypeName(value) !== undefined;
}

/** Builds an instance from JSON, as for a `URL`, provided that this loses none of its state. */
function reconstructInstance(value: object, edit: Edit): unknown {
  const { approved, parsed } = edit;
  const type = value.constructor as (new (json: unknown) => unknown) & Record<string, unknown>;
  if (type === (URL as unknown) && typeof approved === "string" && URL.canParse(approved)) {
    return new URL(approved);
  }
  const temporalFormat = TEMPORAL_FORMATS[getTemporalTypeName(value) ?? ""];
  if (typeof approved === "string" && temporalFormat?.test(approved)) {
    try {
      return (type.from as CallableFunction)(approved);
    } catch (error) {
      throw createEditError(edit, (error as Error).message);
    }
  }
  if (!isPlainObject(value) && parsed instanceof type && hasJsonForm(parsed, approved))
    return parsed;

  const proposed = getJsonForm(value);
  const visibleFieldCount = isObject(proposed) ? Object.keys(proposed).length : 1;
  if (hasToJson(value) && countPrivateFields(value) <= visibleFieldCount) {
    const callStatic = (name: string) => (json: unknown) => (type[name] as CallableFunction)(json);
    for (const create of [
      callStatic("fromJSON"),
      callStatic("from"),
      (json: unknown) => new type(json),
    ]) {
      try {
        const original = create(proposed);
        if (!isDeepStrictEqual(original, value) || !hasJsonForm(original, proposed)) continue;
        const restored = create(approved);
        if (hasJsonForm(restored, approved)) return restored;
      } catch {
        // The class has no such factory, or the factory takes other arguments.
      }
    }
  }
  throw createEditError(edit, `an instance of ${type?.name} cannot be rebuilt from its JSON form`);
}
