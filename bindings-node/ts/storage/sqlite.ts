import { Store } from "../store.js";

/** A file that any number of processes may share. It is created if it is missing. */
export class SqliteStore extends Store {
  constructor(readonly path: string) {
    super(path);
  }
}
