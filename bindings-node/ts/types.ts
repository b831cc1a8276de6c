import type { RpcError } from "./errors.js";
import type { Api, Entry, MethodTable } from "./methods.js";

export type JsonObject = Record<string, unknown>;
export type Jwk = JsonObject;

/** A JSON-RPC call or response. */
export interface Envelope {
  jsonrpc: "2.0";
  id?: string | number | null;
  method?: string;
  params?: JsonObject;
  sig?: string;
  result?: unknown;
  error?: RpcError;
}

export interface JsonPatchOp {
  op: "add" | "remove" | "replace" | "move" | "copy" | "test";
  path: string;
  from?: string;
  value?: unknown;
}

export type MethodName = keyof MethodTable;
export type MethodParams<Name extends MethodName> = MethodTable[Name]["params"];
export type MethodResult<Name extends MethodName> = MethodTable[Name]["result"];
export type CoordinatorApi = Api<false>;
export type AsyncCoordinatorApi = Api<true>;
export type AuditEntry = Entry;
export type AuditListener = (workspace: { id: string }, entry: AuditEntry) => void;
