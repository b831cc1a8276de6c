import { NativeConnection } from "./connection.js";
import { callNativeConstructor, parseResult, unwrapResult } from "./errors.js";
import { METHODS } from "./methods.js";
import { native } from "./native.js";
import type { AsyncCoordinatorApi, CoordinatorApi, Envelope, Jwk } from "./types.js";
import { toJson } from "./values.js";

/** The API that an embedded coordinator and a remote server have in common. */
export class Client {
  /** @internal */
  readonly connection: NativeConnection;
  #api?: CoordinatorApi;
  #asyncApi?: AsyncCoordinatorApi;

  /** @internal */
  constructor(connection: NativeConnection) {
    this.connection = connection;
  }

  /** Sends one JSON-RPC call and returns its response. An error is returned, not thrown. */
  dispatch(envelope: Envelope): Envelope {
    const call = toJson(envelope);
    const id = envelope?.id;
    const isIdPreserved = typeof id === "string" || Number.isInteger(id);
    return this.connection.dispatchSync(call, isIdPreserved ? id : (JSON.parse(call)?.id ?? null));
  }

  /** `dispatch`, off the event loop. */
  async dispatchAsync(envelope: Envelope): Promise<Envelope> {
    return JSON.parse(await this.connection.dispatchAsync(envelope?.method, toJson(envelope)));
  }

  /**
   * Commits all of the calls or none, and returns a response for each.
   * An id parameter may be `{ $ref: "0.task_id" }`: that field of the first call's result.
   */
  dispatchBatch(envelopes: readonly Envelope[]): Envelope[] {
    return JSON.parse(
      this.connection.flushListeners(this.connection.native.dispatchBatch(envelopes.map(toJson))),
    );
  }

  /** `dispatchBatch`, off the event loop. */
  async dispatchBatchAsync(envelopes: readonly Envelope[]): Promise<Envelope[]> {
    const responses = await this.connection.native.dispatchBatchAsync(envelopes.map(toJson));
    return JSON.parse(this.connection.flushListeners(responses));
  }

  /** Typed calls, such as `api.task.create(...)`, which throw `CoordinatorError`. */
  get api(): CoordinatorApi {
    this.#api ??= this.signedApi(undefined);
    return this.#api;
  }

  /** `api`, off the event loop. */
  get asyncApi(): AsyncCoordinatorApi {
    this.#asyncApi ??= this.signedAsyncApi(undefined);
    return this.#asyncApi;
  }

  /** Typed calls that are signed with a private JWK. */
  signedApi(key: Jwk | undefined): CoordinatorApi {
    return createApi((method, params) =>
      unwrapResult(this.connection.dispatchSync(this.#serializeCall(method, params, key), null)),
    );
  }

  signedAsyncApi(key: Jwk | undefined): AsyncCoordinatorApi {
    return createApi(async (method, params) =>
      parseResult(
        await this.connection.dispatchAsync(method, this.#serializeCall(method, params, key)),
      ),
    );
  }

  #serializeCall(method: string, params: unknown, key: Jwk | undefined): string {
    if (!key) return `{"id":1,"jsonrpc":"2.0","method":"${method}","params":${toJson(params)}}`;
    const signed = this.connection.native.signCall(method, toJson(params), toJson(key));
    return JSON.stringify(parseResult(signed));
  }
}

function createApi<Api>(send: (method: string, params: unknown) => unknown): Api {
  const groups: Record<string, Record<string, unknown>> = {};
  for (const method of METHODS) {
    const [group, verb] = method.split(".") as [string, string];
    groups[group] = { ...groups[group], [verb]: (params: unknown) => send(method, params) };
  }
  return groups as Api;
}

export interface ConnectOptions {
  /** By default `$CHAP_TOKEN`. */
  token?: string;
  /** Seconds for which a call is retried while the server is unavailable. It takes effect once. */
  retryFor?: number;
}

/** Returns a client for the server at `url`, authenticated as the token's member. */
export function connect(url: string | URL, options: ConnectOptions = {}): Client {
  const { token = process.env.CHAP_TOKEN, retryFor = 30 } = options;
  return new Client(
    new NativeConnection(
      callNativeConstructor(() => native.Client.createRemote(`${url}`, token, retryFor)),
    ),
  );
}
