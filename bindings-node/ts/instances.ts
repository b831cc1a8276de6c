/** Identifies the `this` of a guarded method, so that two instances do not share a result. */
import { types } from "./builtins.js";
import { CoordinatorError } from "./errors.js";
import { contentHash } from "./functions.js";
import { E } from "./methods.js";
import { native } from "./native.js";
import {
  countPrivateFields,
  hasInternalState,
  isObject,
  listDataProperties,
  listReadableFields,
} from "./reflection.js";
import { toSnakeCase } from "./values.js";

/** The logged fingerprint of a shorter credential would help to guess it. */
const MIN_CREDENTIAL_LENGTH = 20;
const NUMERIC_ID_NAME = /(^id|Id|ID|_id|[nN]umber|[aA]ccount|[tT]enant)s?$/;
/** The last word of a field that accumulates entries or changes at run time. */
const MUTABLE_STATE_NAME =
  /(^|_)(logs?|history|trail|calls|events|messages|requests|responses|results|errors|attempts|queue|buffer|cache|stats|metrics|counters?|counts|seen|sent|paid|pending|processed|logger)$/;
/** A nested scalar that differs after a restart. */
const VOLATILE_NAME = /^_*(last_.*|pid|state|status|(session|request|trace|run)_id)$|_at$/;
/** The other fields of a client or a connection are its internal state. */
const CLIENT_IDENTIFIER_NAME = /^(id|name|account\w*|tenant\w*|region|host|database|base_?url)$/i;
const MAX_FIELD_DEPTH = 6;
const MAX_CHILD_COUNT = 1000;
const MAX_VISITED_VALUES = 10_000;
const MAX_TRACKED_KEYS = 10_000;

interface Identifier {
  path: string;
  text: string;
  /** Probably a counter, an amount or a flag, which changes during an object's life. */
  isQuantity: boolean;
  isShortCredential: boolean;
}

interface Identity {
  /** Equal for objects that were constructed alike, in any process. No class name: it is minified. */
  portable: Record<string, string>;
  /** Also covers the class, quantities, short credentials and private fields. It is never logged. */
  local: string;
}

/** The first result is kept, because the guarded method may change a field. */
const identities = new WeakMap<object, Identity>();
let instanceCount = 0;

interface Field {
  value: unknown;
  path: string;
  /** For an item of a collection, the name of the collection. */
  name: string;
  depth: number;
}

function listChildFields({ value, path, name, depth }: Field): Field[] {
  const createField = (key: string, member: unknown, memberName: string): Field => ({
    value: member,
    path: (depth === 0 ? key : `${path}.${key}`).toWellFormed(),
    name: memberName,
    depth: depth + 1,
  });
  if (depth > 0 && (Array.isArray(value) || types.isSet(value) || types.isMap(value))) {
    const items = Iterator.from<unknown>(value).take(MAX_CHILD_COUNT);
    return items.map((item, index) => createField(String(index), item, name)).toArray();
  }
  const isClient = depth > 0 && hasInternalState(value as object);
  const fields = (isClient ? listReadableFields : listDataProperties)(value as object);
  return fields.slice(0, MAX_CHILD_COUNT).flatMap(([key, member]) => {
    if (typeof key !== "string" || (isClient && !CLIENT_IDENTIFIER_NAME.test(key))) return [];
    const isMutable = isObject(member)
      ? MUTABLE_STATE_NAME.test(toSnakeCase(key))
      : depth > 0 && VOLATILE_NAME.test(toSnakeCase(key));
    return isMutable ? [] : [createField(key, member, key)];
  });
}

/** Searches breadth first, so that one large field does not use up the limit before the others. */
function listIdentifiers(instance: object): Identifier[] {
  const identifiers: Identifier[] = [];
  const queue: Field[] = [{ value: instance, path: "", name: "", depth: 0 }];
  const visited = new Set<object>();
  for (const field of queue) {
    const { value, path, name, depth } = field;
    const isNumeric = typeof value === "bigint" || typeof value === "number";
    if (
      isNumeric ||
      typeof value === "boolean" ||
      typeof value === "string" ||
      value instanceof URL
    ) {
      const text = String(value).toWellFormed();
      const isQuantity = typeof value === "boolean" || (isNumeric && !NUMERIC_ID_NAME.test(name));
      const isShortCredential =
        text.length < MIN_CREDENTIAL_LENGTH &&
        [path, name.toWellFormed()].some((label) => native.isSecretName(label));
      identifiers.push({ path, text, isQuantity, isShortCredential });
    } else if (isObject(value) && !ArrayBuffer.isView(value) && !visited.has(value)) {
      visited.add(value);
      if (depth < MAX_FIELD_DEPTH && queue.length < MAX_VISITED_VALUES)
        queue.push(...listChildFields(field));
    }
  }
  return identifiers;
}

function computeIdentity(instance: object): Identity {
  const candidates = listIdentifiers(instance);
  const names = candidates.filter(({ isQuantity }) => !isQuantity);
  const identifiers = names.length > 0 ? names : candidates;
  const toRecord = (selected: Identifier[]) =>
    Object.fromEntries(selected.map(({ path, text }) => [path, text]));
  const serialNumber = countPrivateFields(instance) > 0 ? ++instanceCount : 0;
  return {
    portable: toRecord(identifiers.filter(({ isShortCredential }) => !isShortCredential)),
    local: contentHash([String(instance.constructor?.name), serialNumber, toRecord(candidates)]),
  };
}

/** Records which instance used each recent key of one gate. */
export class InstanceRegistry {
  readonly #identitiesByKey = new Map<string, string>();

  /** Returns the identity that the runtime checks across processes. */
  registerKey(key: string, instance: object): Identity["portable"] {
    const { portable, local } = identities.getOrInsertComputed(instance, computeIdentity);
    if (this.#identitiesByKey.getOrInsert(key, local) !== local) {
      throw new CoordinatorError(
        E.PARAMS,
        `key ${JSON.stringify(key)} belongs to another instance: derive the key from the instance too`,
      );
    }
    if (this.#identitiesByKey.size > MAX_TRACKED_KEYS) {
      const [oldestKey] = this.#identitiesByKey.keys();
      this.#identitiesByKey.delete(oldestKey as string);
    }
    return portable;
  }
}
