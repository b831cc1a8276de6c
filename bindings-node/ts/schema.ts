/** Reads the `schema` option: a JSON Schema, or an object that implements Standard JSON Schema. */
import { toArtefact } from "./encoding.js";
import { formatPath, type Path } from "./values.js";

type Converter = (options: {
  target: "draft-2020-12";
  libraryOptions?: Record<string, unknown>;
}) => unknown;

interface Validation {
  issues?: readonly { message: string; path?: readonly (PropertyKey | { key: PropertyKey })[] }[];
}

/** A schema of a library such as Zod. */
export interface StandardJsonSchema {
  readonly "~standard": {
    readonly jsonSchema: { readonly input: Converter; readonly output: Converter };
    readonly validate?: (value: unknown) => unknown;
  };
}

export type EditSchema = StandardJsonSchema | object | boolean;

function getStandardProperties(schema?: EditSchema): StandardJsonSchema["~standard"] | undefined {
  return (schema as Partial<StandardJsonSchema> | undefined)?.["~standard"];
}

export function toJsonSchema(schema?: EditSchema, side: "input" | "output" = "output") {
  if (schema == null) return undefined;
  const standard = getStandardProperties(schema);
  if (standard && !standard.jsonSchema) {
    throw new TypeError("options.schema must be a JSON Schema, or implement Standard JSON Schema");
  }
  // By default Zod throws for a `Date`, a `bigint` or a transform.
  const options = { target: "draft-2020-12", libraryOptions: { unrepresentable: "any" } } as const;
  return toArtefact(standard ? standard.jsonSchema[side](options) : schema) as EditSchema;
}

/** Applies the checks that JSON Schema cannot express, such as refinements. */
export function checkStandardSchema(
  schema: EditSchema | undefined,
  proposed: unknown,
  edited: unknown,
): void {
  const listIssues = (value: unknown): string[] => {
    const validation = getStandardProperties(schema)?.validate?.(value);
    if (validation instanceof Promise) {
      validation.catch(() => {});
      throw new TypeError("options.schema must validate synchronously");
    }
    return ((validation as Validation | undefined)?.issues ?? []).map(({ path = [], message }) => {
      const keys = path.map((step) => (typeof step === "object" ? step.key : step));
      return `${formatPath(keys as Path)}: ${message}`;
    });
  };
  const issues = new Set(listIssues(edited)).difference(new Set(listIssues(proposed)));
  if (issues.size > 0) throw new TypeError([...issues].join("; "));
}
