/** Converts a tool's result to the output that the model receives. */
import type { JSONValue, ToolResultPart } from "ai";

export type ModelOutput = ToolResultPart["output"];

/** A streaming tool runs as it is iterated, so it is consumed within the claimed run. */
export async function readFinalValue(result: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(result))) return result;
  let lastValue: unknown;
  for await (const value of result as AsyncIterable<unknown>) lastValue = value;
  return lastValue;
}

/** The SDK's conversion for a tool without `toModelOutput`. */
export function toDefaultOutput(output: unknown): ModelOutput {
  if (typeof output === "string") return { type: "text", value: output };
  return { type: "json", value: (output ?? null) as JSONValue };
}

export function appendNote(output: ModelOutput, note: string): ModelOutput {
  switch (output.type) {
    case "text":
    case "error-text":
      return { ...output, value: `${output.value}\n\n${note}` };
    case "json":
    case "error-json":
      return { ...output, value: { result: output.value, note } };
    case "content":
      return { ...output, value: [...output.value, { type: "text", text: note }] };
    default:
      return output;
  }
}
