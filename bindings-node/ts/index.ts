// The package is built only as CommonJS, so that `import` and `require` share each class.
export { Client, type ConnectOptions, connect } from "./client.js";
export { Coordinator } from "./coordinator.js";
export { applyEdit, type EditPlan, planEdit } from "./editing.js";
export { toArtefact } from "./encoding.js";
export {
  AlreadyClaimed,
  CoordinatorError,
  NoJsonForm,
  NotApproved,
  type RpcError,
  RunFailed,
  RunUnsettled,
} from "./errors.js";
export * from "./functions.js";
export { diff as diffJsonPatch } from "./functions.js";
export * from "./gate.js";
export type * as Schema from "./methods.js";
export { E, type MethodTable, type Standing } from "./methods.js";
export type * from "./options.js";
export type { EditSchema, StandardJsonSchema } from "./schema.js";
export { PostgresStore } from "./storage/postgres.js";
export { SqliteStore } from "./storage/sqlite.js";
export { MemoryStore, Store } from "./store.js";
export type * from "./types.js";
