/** Reads tool calls from a conversation's messages. */
import type { ModelMessage, ToolApprovalRequest, ToolCallPart } from "ai";

type MessagePart = Exclude<ModelMessage["content"], string>[number];

export interface PausedCall {
  call: ToolCallPart;
  request: ToolApprovalRequest;
}

function listParts(messages: readonly ModelMessage[]): MessagePart[] {
  return messages.flatMap(({ content }): MessagePart[] =>
    typeof content === "string" ? [] : content,
  );
}

/**
 * Counts the earlier calls with `toolCallId`, since some models restart their ids in every message.
 * Results are counted because `messages` contains the call itself only after a resume.
 */
export function countEarlierCalls(messages: readonly ModelMessage[], toolCallId: string): number {
  return listParts(messages).filter(
    (part) => part.type === "tool-result" && part.toolCallId === toolCallId,
  ).length;
}

/** Returns the calls whose approval request has no response. */
export function findPausedCalls(messages: readonly ModelMessage[]): PausedCall[] {
  const callsById = new Map<string, ToolCallPart>();
  const pausedByApprovalId = new Map<string, PausedCall>();
  for (const part of listParts(messages)) {
    if (part.type === "tool-call") callsById.set(part.toolCallId, part);
    if (part.type === "tool-approval-response") pausedByApprovalId.delete(part.approvalId);
    if (part.type === "tool-approval-request") {
      const call = callsById.get(part.toolCallId);
      if (call) pausedByApprovalId.set(part.approvalId, { call, request: part });
    }
  }
  return [...pausedByApprovalId.values()];
}

/**
 * Version 0.4.0 stored the schema's output as the call's input, which the SDK would now reject on a
 * resume. This converts the call in place. It restores the model's input if `isReproducible`, that
 * is, if the schema gives the same output again, and no signature covers the stored input.
 */
export function upgradePausedCall({ call, request }: PausedCall, isReproducible: boolean): void {
  if (isReproducible && !request.signature) Reflect.set(call, "input", request.inputSchemaInput);
  Reflect.deleteProperty(request, "inputSchemaInput");
}
