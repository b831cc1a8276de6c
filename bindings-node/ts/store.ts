import { callNativeConstructor } from "./errors.js";
import { type NativeStore, native } from "./native.js";

/** Storage for workspaces. Several coordinators may share one. */
export abstract class Store {
  /** @internal */
  readonly native: NativeStore;

  protected constructor(location: string) {
    this.native = callNativeConstructor(() => new native.Store(location));
  }

  close(): void {
    this.native.close();
  }
}

/** Keeps its data for the lifetime of this object. */
export class MemoryStore extends Store {
  constructor() {
    super(":memory:");
  }
}
