// Makes each kind of call through the official A2A client, and prints the responses as JSON.
import { randomUUID } from "node:crypto";
import {
  ListTasksRequest,
  ListTasksResponse,
  Message,
  SendMessageRequest,
  StreamResponse,
  Task,
} from "@a2a-js/sdk";
import { ClientFactory } from "@a2a-js/sdk/client";
import { config, decide, edit } from "./config.js";

const client = await new ClientFactory().createFromUrl(config.url);
const auth = { serviceParameters: { Authorization: `Bearer ${config.payer}` } };
const payment = { kind: "transfer", artefact: { amount: 500 } };

function buildRequest(data, { taskId, returnImmediately } = {}) {
  return SendMessageRequest.fromJSON({
    message: { messageId: randomUUID(), role: "ROLE_USER", taskId, parts: [{ data }] },
    configuration: { returnImmediately },
  });
}

const openTask = (data, taskId) =>
  client.sendMessage(buildRequest(data, { taskId, returnImmediately: true }), auth);

/** Collects a stream's events, and calls `onStart` with the task id after the first. */
async function collectEvents(stream, onStart) {
  const events = [];
  for await (const event of stream) {
    if (events.push(StreamResponse.toJSON(event)) === 1) await onStart(events[0].task.id);
  }
  return events;
}

const keyedPayment = { ...payment, key: "INV-7" };
const { id } = await openTask(keyedPayment);
const [blocked] = await Promise.all([
  client.sendMessage(buildRequest(keyedPayment), auth),
  edit(id, "/amount", 50),
]);
const fetched = await client.getTask({ id }, auth);
const claim = buildRequest({ skill: "task.claim", params: { task_id: id } });
const claimed = await client.sendMessage(claim, auth);

const streamed = await collectEvents(
  client.sendMessageStream(buildRequest(payment), auth),
  (task_id) => decide("decide.reject", { task_id, comment: "halve it", request_revision: true }),
);
const revised = await openTask({ artefact: { amount: 250 } }, streamed[0].task.id);
const subscribed = await collectEvents(
  client.resubscribeTask({ id: revised.id }, auth),
  (task_id) => decide("decide.approve", { task_id }),
);

const cancelled = await client.cancelTask({ id: (await openTask(payment)).id }, auth);
const listed = await client.listTasks(ListTasksRequest.fromJSON({}), auth);

console.log(
  JSON.stringify({
    blocked: Task.toJSON(blocked),
    fetched: Task.toJSON(fetched),
    claimed: Message.toJSON(claimed),
    streamed,
    subscribed,
    cancelled: Task.toJSON(cancelled),
    listed: ListTasksResponse.toJSON(listed),
  }),
);
