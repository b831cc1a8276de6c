import type { SignaturePolicy, TaskDescription } from "./methods.js";
import type { Store } from "./store.js";
import type { AuditListener, JsonObject, Jwk } from "./types.js";

/**
 * Hooks are synchronous. They run on the coordinator's own JavaScript thread with no lock held,
 * and may call it. If one throws, a call that needed its result is refused.
 */
export interface Hooks {
  /** Returns a token's claims, or `null` to refuse it. */
  verifyOidcToken?: (token: string) => JsonObject | null;
  /** Returns a presentation's subject, or `null` to refuse it. */
  verifyVc?: (presentation: JsonObject) => JsonObject | null;
  /** Submits a statement and returns its receipt. */
  scittSubmitter?: (statement: JsonObject) => JsonObject | null;
  /** Returns whether a receipt is valid. Without this hook, every receipt is invalid. */
  verifyScittReceipt?: (receipt: JsonObject) => boolean;
  /** Chooses among candidates for `task.route`. */
  routingPolicy?: (
    task: TaskDescription,
    candidates: string[],
  ) => { selected: string; rationale: JsonObject };
  /** Computes `review.depth` from the routing hints. */
  reviewDepthPolicy?: (
    task: TaskDescription,
    hints: JsonObject,
  ) => { depth: string; sampling_probability?: number; rationale: JsonObject };
  /** Computes `escalate.auto` from the routing hints. */
  escalationPolicy?: (
    task: TaskDescription,
    hints: JsonObject,
  ) => { escalate: boolean; to?: string; triggered_rule?: JsonObject };
  /** Called with a task that `escalate.auto` escalated, and its recipient. */
  onAutoEscalate?: (task: TaskDescription, to: string) => void;
}

export interface CoordinatorOptions extends Hooks {
  /** Without one, workspaces last as long as the coordinator. */
  store?: Store;
  /** Called with each entry after its commit. */
  onAudit?: AuditListener;
  /** The profiles of a workspace that is created without any. */
  defaultProfiles?: string[];
  /** Generates sequential ids, so that two runs can be compared. */
  deterministicIds?: boolean;
  /** Starts at a fixed time and advances one second for each call. */
  deterministicClock?: boolean;
  /** Links each entry to the one before it. True by default. */
  enableChain?: boolean;
  /** Refuses calls that no key of their sender has signed. */
  requireSignatures?: boolean;
  /** Whose calls must be signed, where signatures are required. */
  signaturePolicy?: SignaturePolicy;
  /** Refuses privileged calls unless their sender signed in recently. */
  enforceStepUp?: boolean;
  /** Lets only members read a workspace. */
  requireReadMembership?: boolean;
  /** Logs refused calls too. */
  recordRefusals?: boolean;
  /** Refuses fractions, for a log that the reference coordinator must verify. */
  integersOnly?: boolean;
  /** The largest call, in canonical form. By default 17 MiB, which holds a 16 MiB artefact. */
  maxEnvelopeBytes?: number;
  /** The file of the key that signs checkpoints. By default one is created beside the store. */
  checkpointKey?: string;
  /** Verifies ID tokens. */
  oidc?: { issuer: string; audience: string };
  /** Verifies presentations. */
  credentials?: { trustedIssuers: string[]; audience: string };
  /** A transparency service. */
  scitt?: { url: string; publicKey: Jwk; token?: string };
}
