/** One call of a guarded function: what the reviewer sees, and what the function receives. */
import { applyEdit, planEdit } from "./editing.js";
import { toArtefactJson, tryToArtefactJson } from "./encoding.js";
import { checkStandardSchema, type EditSchema } from "./schema.js";
import { collectSecrets, type Secret } from "./secrets.js";
import { createSnapshot } from "./snapshot.js";

export class GuardedCall {
  /** The snapshot of the first argument. */
  readonly input: unknown;
  readonly artefact: unknown;
  readonly #inputJson: string | undefined;
  readonly #initialSecrets: Secret[];
  #prepared?: { approved: unknown; input: unknown };

  constructor(
    readonly instance: unknown,
    readonly callArguments: unknown[],
    readonly parse?: (approved: unknown) => unknown,
    readonly schema?: EditSchema,
  ) {
    this.input = createSnapshot(callArguments[0]);
    this.#inputJson = this.input === undefined ? undefined : toArtefactJson(this.input);
    this.artefact = JSON.parse(this.#inputJson ?? "{}");
    this.#initialSecrets = this.#findSecrets();
  }

  /** Includes values that have changed since the call, such as a refreshed token. */
  listSecrets(): Secret[] {
    return [...new Set([...this.#initialSecrets, ...this.#findSecrets()])];
  }

  #findSecrets(): Secret[] {
    return collectSecrets(this.input, this.callArguments.slice(1), this.instance);
  }

  /** Returns the function's arguments. `parse` runs once for each edited artefact. */
  buildArguments(approved: unknown): unknown[] {
    const isMutated = tryToArtefactJson(this.input) !== this.#inputJson;
    if (isMutated || !this.#prepared || planEdit(this.#prepared.approved, approved) !== "keep") {
      this.#prepared = {
        approved,
        input: this.#applyEdit(isMutated ? this.#revertMutation() : this.input, approved),
      };
    }
    const { input } = this.#prepared;
    const isEmpty = input === undefined && this.callArguments.length === 0;
    return isEmpty ? [] : [input, ...this.callArguments.slice(1)];
  }

  /** The snapshot shares the objects that it cannot copy, so the caller can still change those. */
  #revertMutation(): unknown {
    try {
      return applyEdit(this.input, this.artefact);
    } catch (cause) {
      throw new TypeError(
        "the first argument changed during its review, in an object that guard cannot copy",
        { cause },
      );
    }
  }

  #applyEdit(input: unknown, approved: unknown): unknown {
    if (planEdit(this.artefact, approved) === "keep") return input;
    const parsed = this.parse?.(structuredClone(approved));
    // The edit would run before the promise rejects.
    if (parsed instanceof Promise) {
      parsed.catch(() => {});
      throw new TypeError("parse must be synchronous");
    }
    const edited = applyEdit(input === undefined ? {} : input, approved, parsed);
    checkStandardSchema(this.schema, input, edited);
    return edited;
  }
}
