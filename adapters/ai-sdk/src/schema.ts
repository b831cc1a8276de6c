/** Runs a tool's schema on the model's input, and on the input that a reviewer's edit implies. */
import { asSchema, jsonSchema, type Schema, type Tool } from "ai";
import { applyEdit, type EditPlan, planEdit } from "chap-coordinator";

/** Returns the schema's output, or throws its error. */
export async function parseInput(tool: Tool, rawInput: unknown): Promise<unknown> {
  // A schema may mutate its input.
  const input = structuredClone(rawInput);
  const validation = await asSchema(tool.inputSchema).validate?.(input);
  if (validation?.success === false) throw validation.error;
  return validation ? validation.value : input;
}

/**
 * Returns a schema that validates like the tool's but outputs its input. On a resume the SDK
 * requires the output to equal the stored one, which fails for a random default or a `Date`.
 */
export function createPassthroughSchema(tool: Tool): Schema<unknown> {
  return jsonSchema(() => asSchema(tool.inputSchema).jsonSchema, {
    validate: (value) =>
      parseInput(tool, value).then(
        () => ({ success: true, value }),
        (error) => ({ success: false, error }),
      ),
  });
}

/** One location in a call's arguments, in each of its JSON forms. */
export interface ArgumentForms {
  /** The model's value, before the schema. */
  raw: unknown;
  /** The schema's output, which the reviewer saw. */
  proposed: unknown;
  approved: unknown;
}

/** An edited scalar, with its path in the approved arguments. */
interface ScalarEdit extends ArgumentForms {
  path: (string | number)[];
}

/** One observation of a numeric transform. */
interface Sample {
  input: number;
  output: number;
}

/** Estimates the input that a transform maps to `target`. */
type Estimator = (target: number, first: Sample, latest: Sample) => number;

/** For a change of unit, a constant offset, no conversion, and any linear function. */
const ESTIMATORS: Estimator[] = [
  (target, { input, output }) => (target * input) / output,
  (target, { input, output }) => target + input - output,
  (target) => target,
  (target, first, latest) =>
    first.input +
    ((target - first.output) * (latest.input - first.input)) / (latest.output - first.output),
  // A default has no raw form, so its transform is sampled at 1 and then taken as a change of unit.
  (_target, _first, { input }) => (Number.isFinite(input) && input !== 0 ? input : 1),
  (target, _first, { input, output }) => (target * input) / output,
];

/**
 * Returns `value` with the reviewer's changes. The reviewer edits the schema's output, but a schema
 * validates input, so the changes are mapped onto the model's input and that is validated.
 */
export async function applyValidatedEdit(
  tool: Tool,
  value: unknown,
  forms: ArgumentForms,
): Promise<unknown> {
  const plan = planEdit(forms.proposed, forms.approved);
  if (plan === "keep") return value;
  const latestSamples = new Map<string, Sample>();
  let firstError: unknown;
  for (const estimator of ESTIMATORS) {
    const attempts: { edit: ScalarEdit; input: unknown }[] = [];
    const editedInput = buildEditedInput(plan, { ...forms, path: [] }, (edit) => {
      const input = invertScalar(edit, estimator, latestSamples.get(JSON.stringify(edit.path)));
      attempts.push({ edit, input });
      return input;
    });
    let parsed: unknown;
    try {
      parsed = await parseInput(tool, editedInput);
    } catch (error) {
      firstError ??= error;
      continue;
    }
    const unverified = attempts.filter(({ edit, input }) => {
      const output = edit.path.reduce(getMember, parsed);
      latestSamples.set(JSON.stringify(edit.path), {
        input: Number(input),
        output: Number(output),
      });
      return !isVerified(edit, output);
    });
    if (!unverified[0]) return applyEdit(value, forms.approved, parsed);
    const pointer = ["/arguments", ...unverified[0].edit.path].join("/");
    firstError ??= new TypeError(`inputSchema does not produce the edited value at ${pointer}`);
  }
  throw firstError;
}

function getMember(container: unknown, key: string | number): unknown {
  return Object.hasOwn(Object(container), key)
    ? (container as Record<string, unknown>)[key]
    : undefined;
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Keeps the raw form of every unedited part, so that no transform receives its own output. */
function buildEditedInput(
  plan: EditPlan,
  edit: ScalarEdit,
  convertScalar: (edit: ScalarEdit) => unknown,
): unknown {
  const { raw, proposed, approved, path } = edit;
  const buildChild = (childPlan: EditPlan, key: string | number, sourceKey = key) => {
    const child = {
      raw: getMember(raw, sourceKey),
      proposed: getMember(proposed, sourceKey),
      approved: getMember(approved, key),
      path: [...path, key],
    };
    return buildEditedInput(childPlan, child, convertScalar);
  };
  if (plan === "keep") return raw;
  if (Array.isArray(approved)) {
    const isAligned = Array.isArray(raw) && raw.length === getMember(proposed, "length");
    if (!isAligned) return approved;
    return approved.map((_, index) => {
      const item = plan !== "replace" && "items" in plan ? plan.items[index] : undefined;
      // An added item is converted like the first one.
      return buildChild(item?.plan ?? "replace", index, item?.source ?? 0);
    });
  }
  if (!isRecord(approved)) return convertScalar(edit);
  if (!isRecord(raw)) return approved;
  if (plan === "replace" || "items" in plan) {
    return Object.fromEntries(
      Object.keys(approved).map((name) => [name, buildChild("replace", name)]),
    );
  }
  return Object.fromEntries([
    ...Object.entries(raw).filter(([name]) => !plan.removed.includes(name)),
    ...Object.entries(plan.members).map(([name, memberPlan]) => [
      name,
      buildChild(memberPlan, name),
    ]),
  ]);
}

/** Returns a candidate for the input that the schema maps to `edit.approved`. */
function invertScalar(edit: ScalarEdit, estimator: Estimator, latest?: Sample): unknown {
  const { raw, proposed, approved } = edit;
  if (typeof raw === "string" && typeof proposed === "string" && typeof approved === "string") {
    return removeAffixes(raw, proposed, approved);
  }
  if (typeof approved === "boolean" && typeof raw === "string") return String(approved);
  if (typeof approved !== "number") return approved;
  const first = { input: Number(raw), output: Number(proposed) };
  const isSolved = latest && isClose(latest.output, approved);
  const estimate = isSolved ? latest.input : estimator(approved, first, latest ?? first);
  const isUsable = Number.isFinite(estimate) && estimate !== approved;
  // Rounded, since a floating-point error would fail a constraint such as `int()`.
  const input = isUsable ? Number(estimate.toPrecision(15)) : approved;
  return typeof raw === "string" ? String(input) : input;
}

/** Removes the text that the schema added around `raw`, such as the time of a date. */
function removeAffixes(raw: string, proposed: string, approved: string): string {
  const start = proposed.indexOf(raw);
  if (!raw || start < 0) return approved;
  const [prefix, suffix] = [proposed.slice(0, start), proposed.slice(start + raw.length)];
  const hasAffixes = approved.startsWith(prefix) && approved.endsWith(suffix);
  return hasAffixes ? approved.slice(start, approved.length - suffix.length) : approved;
}

function isClose(actual: number, expected: number): boolean {
  if (Number.isInteger(actual) && Number.isInteger(expected)) return actual === expected;
  return Math.abs(actual - expected) <= Math.abs(expected) * 1e-12;
}

/** False if the schema ignored or clamped the edited value, and so did not validate it. */
function isVerified({ raw, proposed, approved }: ScalarEdit, output: unknown): boolean {
  if (typeof approved === "number") return output != null && isClose(Number(output), approved);
  // A normalizing transform, such as `trim`, may change other values that it accepts.
  return output === approved || output !== proposed || raw !== undefined;
}
