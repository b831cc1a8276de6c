import { parseResult } from "./errors.js";
import { native } from "./native.js";
import type { Envelope, JsonPatchOp, Jwk } from "./types.js";
import { toJson, toSnakeCaseKeys } from "./values.js";

/** The RFC 8785 form, in UTF-8. */
export function canonicalize(value: unknown): Buffer {
  return Buffer.from(parseResult<string>(native.canonicalize(toJson(value))));
}

/** `sha256:` and the digest of the canonical form. */
export function contentHash(value: unknown): string {
  return parseResult(native.contentHash(toJson(value)));
}

/** A patched copy of `document`. */
export function applyJsonPatch(document: unknown, patch: readonly JsonPatchOp[]): unknown {
  return parseResult(native.applyPatch(toJson(document), toJson(patch)));
}

/** The JSON Patch that turns `before` into `after`. */
export function diff(before: unknown, after: unknown): JsonPatchOp[] {
  return parseResult(native.diff(toJson(before), toJson(after)));
}

/** A random Ed25519 key. */
export function newSigningKey(): { private: Jwk; public: Jwk } {
  return parseResult(native.newSigningKey());
}

/** A copy of `envelope` with its `sig`, made with a private JWK. */
export function signEnvelope(envelope: Envelope, key: Jwk): Envelope {
  return parseResult(native.signEnvelope(toJson(envelope), toJson(key)));
}

/** Trusted values, which the verifier obtained independently of the log's operator. */
export interface Expected {
  /** The chain's head, now or at any earlier time. */
  head?: string;
  /** Checkpoints of this log, from now or earlier. */
  checkpoints?: string[];
  /** The log's keys. Every checkpoint must be signed by one of them. */
  keys?: string[];
  /** Each must have cosigned a checkpoint of this log. */
  witnesses?: string[];
  /** A timestamp authority's certificates in PEM, its root last. */
  timestampAuthority?: string;
}

export interface Verdict {
  /** False if a check fails, or if no check covers some entries. */
  ok: boolean;
  entries?: number;
  chain_head?: string | null;
  established?: string[];
  not_established?: string[];
  /** The failed check. `seq` is the entry at which it failed. */
  error?: string;
  seq?: number | null;
}

/** Checks an export or a proof bundle, off the event loop. A failure sets `ok` to false. */
export async function verify(path: string, expected: Expected = {}): Promise<Verdict> {
  return parseResult(await native.verifyFile(path, toJson(toSnakeCaseKeys(expected))));
}
