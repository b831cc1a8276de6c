/** Wraps AI SDK tools so that each call waits for a review and runs as approved. */
import type { ModelMessage, Tool, ToolModelMessage, ToolSet } from "ai";
import {
  applyEdit,
  CoordinatorError,
  contentHash,
  type Gate,
  NotApproved,
  type Review,
  type Standing,
  toArtefact,
  type WaitOptions,
} from "chap-coordinator";
import {
  countEarlierCalls,
  findPausedCalls,
  type PausedCall,
  upgradePausedCall,
} from "./history.js";
import { appendNote, readFinalValue, toDefaultOutput } from "./output.js";
import { applyValidatedEdit, createPassthroughSchema, parseInput } from "./schema.js";

export interface GatedToolsOptions {
  /** The conversation's id. With a call's id, it identifies that call's review in any process. */
  conversation: string;
  /** Seconds until a review expires. */
  expiresIn?: number;
  /** By default a call ends the generation with an approval request. With false, `execute` waits. */
  pause?: boolean;
}

/** The artefact under review. Its kind is the tool's name. */
export interface ReviewedCall {
  tool: string;
  arguments: unknown;
}

interface OpenedReview {
  review: Review<ReviewedCall>;
  /** The schema's output in this process, which a random default makes differ from the artefact. */
  parsedInput: unknown;
}

interface CallContext {
  toolCallId: string;
  messages: readonly ModelMessage[];
}

/** The reviewed tools of one conversation. */
export class GatedTools<Tools extends ToolSet> {
  /** For `generateText`, `streamText` or an agent. */
  readonly tools: Tools;
  readonly #originalTools: Tools;
  readonly #gate: Gate;
  readonly #options: GatedToolsOptions;

  constructor(gate: Gate, tools: Tools, options: GatedToolsOptions) {
    // Otherwise one conversation could be given the stored result of another's call.
    if (!options?.conversation)
      throw new TypeError("options.conversation must be a non-empty string");
    this.#originalTools = tools;
    this.#gate = gate;
    this.#options = options;
    const gated = Object.entries(tools).map(([name, tool]) => [name, this.#wrapTool(name, tool)]);
    this.tools = Object.fromEntries(gated);
  }

  /** Returns the reviews of the calls at which `messages` paused, by tool call id. */
  async reviews(messages: readonly ModelMessage[]): Promise<Map<string, Review<ReviewedCall>>> {
    const entries = this.#findGatedCalls(messages).map(
      async ({ call: { toolCallId, toolName, input } }) => {
        const { review } = await this.#openReview(toolName, input, { toolCallId, messages });
        return [toolCallId, review] as const;
      },
    );
    return new Map(await Promise.all(entries));
  }

  /**
   * Waits for those reviews, and returns the message that resumes the conversation, or `undefined`
   * if the timeout elapses. The decisions are read from the log, not from this message.
   */
  async waitResume(
    messages: readonly ModelMessage[],
    options?: WaitOptions,
  ): Promise<ToolModelMessage | undefined> {
    const reviews = await this.reviews(messages);
    const pausedCalls = this.#findGatedCalls(messages);
    const deadline = performance.now() / 1000 + (options?.timeout ?? Number.POSITIVE_INFINITY);
    const waits = pausedCalls.map(async ({ call: { toolCallId, toolName, input } }) => {
      const opened = await this.#openReview(toolName, input, { toolCallId, messages });
      const tool = this.#originalTools[toolName] as Tool;
      return this.#waitForValidOutcome(tool, input, opened, deadline, options?.signal);
    });
    if ((await Promise.all(waits)).includes("pending")) return undefined;
    for (const paused of pausedCalls) {
      const review = reviews.get(paused.call.toolCallId);
      if (review) await this.#upgradeIfLegacy(paused, review);
    }
    const type = "tool-approval-response";
    return {
      role: "tool",
      content: pausedCalls.map(({ request: { approvalId } }) => ({
        type,
        approvalId,
        approved: true,
      })),
    };
  }

  /** An edit that the tool's schema refuses reopens the review, and the wait continues. */
  async #waitForValidOutcome(
    tool: Tool,
    rawInput: unknown,
    opened: OpenedReview,
    deadline: number,
    signal?: AbortSignal,
  ): Promise<Standing["outcome"]> {
    for (;;) {
      const timeout = Math.max(0, deadline - performance.now() / 1000);
      const { outcome, edited } = await opened.review.wait({ timeout, signal });
      if (outcome !== "approved" || !edited) return outcome;
      try {
        await opened.review.validate((call) => this.#buildArguments(tool, rawInput, opened, call));
        return outcome;
      } catch (error) {
        if (!(error instanceof NotApproved)) throw error;
      }
    }
  }

  async #upgradeIfLegacy(paused: PausedCall, review: Review): Promise<void> {
    const { call, request } = paused;
    if (!Object.hasOwn(request, "inputSchemaInput")) return;
    const task = await this.#gate.describeTask(review.taskId);
    if (task.routing_hints?.raw_input_digest) return;
    const tool = this.#originalTools[call.toolName] as Tool;
    const parsedInput = await parseInput(tool, request.inputSchemaInput).catch(() => null);
    upgradePausedCall(paused, contentHash(parsedInput) === contentHash(call.input));
  }

  /** Omits the paused calls of other tools, which the application answers. */
  #findGatedCalls(messages: readonly ModelMessage[]): PausedCall[] {
    return findPausedCalls(messages).filter(({ call }) => Object.hasOwn(this.tools, call.toolName));
  }

  /** Opens the call's review, or finds the one that was opened for the same `rawInput`. */
  async #openReview(
    toolName: string,
    rawInput: unknown,
    { toolCallId, messages }: CallContext,
  ): Promise<OpenedReview> {
    const { conversation, expiresIn } = this.#options;
    const callDigest = contentHash([
      conversation,
      toolCallId,
      countEarlierCalls(messages, toolCallId),
    ]);
    const routingHints = { raw_input_digest: contentHash(toArtefact(rawInput)) };
    const options = { kind: toolName, key: `ai-sdk:${callDigest}`, expiresIn, routingHints };
    const requestReview = async (parsedInput: unknown) => {
      const review = await this.#gate.request<ReviewedCall>(
        { tool: toolName, arguments: parsedInput },
        options,
      );
      return { review, parsedInput };
    };

    let parsedInput: unknown;
    try {
      parsedInput = await parseInput(this.#originalTools[toolName] as Tool, rawInput);
    } catch (error) {
      // A history from version 0.4.0 holds the schema's output, which need not be valid input.
      const isStoredOutput = findPausedCalls(messages).some(
        ({ request }) => request.toolCallId === toolCallId && "inputSchemaInput" in request,
      );
      if (isStoredOutput) return requestReview(rawInput);
      throw error;
    }
    try {
      return await requestReview(parsedInput);
    } catch (error) {
      const conflict =
        error instanceof CoordinatorError ? (error.data as { task_id?: string }) : undefined;
      if (!conflict?.task_id) throw error;
      const task = await this.#gate.describeTask(conflict.task_id);
      const firstDigest = task.routing_hints?.raw_input_digest;
      // Version 0.4.0 recorded no digest, and `rawInput` is then the artefact's arguments.
      if (!firstDigest) return requestReview(rawInput);
      if (task.kind !== toolName || firstDigest !== routingHints.raw_input_digest) throw error;
      return { review: this.#gate.review(task.id), parsedInput };
    }
  }

  /** Returns the schema's first output for the call, with the reviewer's changes. */
  async #buildArguments(
    tool: Tool,
    raw: unknown,
    { review, parsedInput }: OpenedReview,
    artefact: ReviewedCall,
  ) {
    const approved = artefact.arguments;
    if (contentHash(approved) === contentHash(toArtefact(parsedInput))) return parsedInput;
    const task = await this.#gate.describeTask(review.taskId);
    const proposed = (task.input as ReviewedCall).arguments;
    return applyValidatedEdit(tool, applyEdit(parsedInput, proposed), { raw, proposed, approved });
  }

  #wrapTool(name: string, tool: Tool): Tool {
    const { execute, onInputAvailable, toModelOutput } = tool;
    if (!execute) throw new TypeError(`tool ${name} has no execute function for the gate to run`);
    /** By call id. The model's history still shows the arguments that it proposed. */
    const editNotes = new Map<string, string>();
    const requestApproval = async (input: unknown, context: CallContext) => {
      await this.#openReview(name, input, context);
      // Also after the decision: on a resume, the SDK denies a call that needs no approval.
      return true;
    };
    const withParsedInput = async <Event extends { input: unknown }>(event: Event) => {
      // An older history may hold the schema's output, which need not be valid input.
      return { ...event, input: await parseInput(tool, event.input).catch(() => event.input) };
    };
    return {
      ...tool,
      inputSchema: createPassthroughSchema(tool),
      needsApproval: this.#options.pause === false ? false : requestApproval,
      onInputAvailable:
        onInputAvailable &&
        (async (event) => onInputAvailable.call(tool, await withParsedInput(event))),
      execute: async (input, context) => {
        const opened = await this.#openReview(name, input, context);
        const signal = context.abortSignal;
        if (this.#options.pause === false) {
          await this.#waitForValidOutcome(tool, input, opened, Number.POSITIVE_INFINITY, signal);
        }
        const status = await opened.review.wait({ signal });
        const artefact = status.artefact as ReviewedCall;
        editNotes.delete(context.toolCallId);
        if (status.edited) {
          const editedJson = JSON.stringify(artefact.arguments);
          editNotes.set(
            context.toolCallId,
            `A reviewer changed the arguments of ${name} to ${editedJson}.`,
          );
        }
        return opened.review.runValidated(
          (approved) => this.#buildArguments(tool, input, opened, approved),
          (approved) => readFinalValue(execute.call(tool, approved, context)),
        );
      },
      toModelOutput: async (result) => {
        const output =
          (await toModelOutput?.call(tool, await withParsedInput(result))) ??
          toDefaultOutput(result.output);
        const note = editNotes.get(result.toolCallId);
        return note ? appendNote(output, note) : output;
      },
    } as Tool;
  }
}
