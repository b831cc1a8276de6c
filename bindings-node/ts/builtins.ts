// In an ES module bundle, `require` of a built-in module throws. `getBuiltinModule` works in any.
export const fs = process.getBuiltinModule("node:fs");
export const paths = process.getBuiltinModule("node:path");
export const timers = process.getBuiltinModule("node:timers/promises");
export const { EventEmitter } = process.getBuiltinModule("node:events");
export const { createRequire } = process.getBuiltinModule("node:module");
export const { isDeepStrictEqual, types } = process.getBuiltinModule("node:util");
