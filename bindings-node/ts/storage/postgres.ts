import { Store } from "../store.js";

/** A PostgreSQL database that any number of machines may share. */
export class PostgresStore extends Store {
  constructor(url: string) {
    // Any other text would be interpreted as the path of a new SQLite file.
    if (!/^postgres(ql)?:\/\//.test(url)) throw new TypeError("url must start with postgres://");
    super(url);
  }
}
