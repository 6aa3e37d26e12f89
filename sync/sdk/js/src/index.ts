/** The TypeScript client of a Memobase server, for Node and browsers. */

import { Cache } from "./cache.js";
import { Connection, type Frame, type MemobaseError, type StreamOptions } from "./connection.js";
import { Edits } from "./edits.js";
import type * as shapes from "./shapes.js";

export { MemobaseError, type Problem } from "./connection.js";
export type * from "./shapes.js";

const READS_BY_POST = ["search", "context"];
/** How long the first recall waits for the stream, without which its answer cannot be cached. */
const FIRST_CONNECTION_MS = 1000;
const RESYNC = { action: "resync", layer: "user", id: null, namespace: "", version: 0, content: null } as const;

export interface Options {
  url: string;
  token: string;
  user: string;
  cacheSize?: number;
  timeoutMs?: number;
  retries?: number;
}

export interface SubscribeOptions extends StreamOptions {
  /** Called if the server ends the subscription, as when its token is revoked. By default the error is logged. */
  onError?: (error: MemobaseError) => void;
}

/** Lets frames that have arrived be heard. `setTimeout` would take a millisecond or more. */
function nextTask(): Promise<unknown> {
  const { setImmediate } = globalThis as { setImmediate?: (resume: (value: unknown) => void) => void };
  return new Promise(
    setImmediate ??
      ((resume) => {
        channel ??= new MessageChannel();
        channel.port1.addEventListener("message", resume, { once: true });
        channel.port1.start();
        channel.port2.postMessage(null);
      }),
  );
}
let channel: MessageChannel | undefined;

/** One user's memory, through a client token or a project key. */
export class Memobase {
  readonly #connection: Connection;
  readonly #cache: Cache;
  readonly #edits = new Edits((id, edit) => this.request("PATCH", `memories/${id}`, edit));
  #watching?: Promise<unknown>;

  constructor({ url, token, user, cacheSize = 1000, timeoutMs = 60_000, retries = 5 }: Options) {
    this.#connection = new Connection(url, token, user, timeoutMs, retries);
    this.#cache = new Cache(cacheSize);
  }

  /** Keeps one fact, as given. */
  remember(content: string, fields?: shapes.MemoryFields): Promise<shapes.Memory> {
    return this.request("POST", "memories", { content, ...fields });
  }

  /** What an assistant should know for its next reply. */
  recall(query?: string, options?: shapes.RecallOptions): Promise<shapes.Context> {
    return this.#cached("context", { query, ...options });
  }

  /** Each change once and in order, from `after` or else from this call. Resolves to what unsubscribes. */
  async subscribe(listener: (change: shapes.Change) => void, options: SubscribeOptions = {}): Promise<() => void> {
    const { namespaces, onError = console.error } = options;
    const latest = () => this.request<{ latest: number }>("GET", "changes", undefined, { namespaces, limit: 1 });
    const hear = (frame: Frame) => {
      const change = frame.type === "resync" ? { ...RESYNC, seq: frame.after } : frame;
      if (!("seq" in change)) return;
      // The listener may recall before the cache's own stream has heard of this.
      this.#cache.drop(change.namespace);
      listener(change);
    };
    return this.#connection.follow({ after: options.after ?? (await latest()).latest, namespaces }, hear, onError);
  }

  /** Keeps a conversation in OpenAI's shape. The server distils memories from it. */
  record<M extends shapes.Message>(messages: M[], options?: shapes.RecordOptions): Promise<shapes.Recorded> {
    return this.request("POST", "messages", { messages, ...options });
  }

  search(query: string, options?: shapes.SearchOptions): Promise<shapes.Results> {
    return this.#cached("search", { query, ...options });
  }

  /** Sent 200 ms after the last edit to this memory. A stale version fails with 409. */
  edit(memory: { id: string; version: number }, fields: shapes.EditFields): Promise<shapes.Memory> {
    return this.#edits.add(memory.id, memory.version, fields);
  }

  async forget(id: string): Promise<void> {
    await this.#edits.flush();
    await this.request("DELETE", `memories/${id}`);
  }

  /** Every result of a list such as `memories` or `events`, over all its pages. */
  async all<T = shapes.Memory>(path: string, query: shapes.Query = {}): Promise<T[]> {
    const results: T[] = [];
    for (let next: shapes.Query | URLSearchParams | null = query; next; ) {
      const page: { results: T[]; next: string | null } = await this.#connection.request("GET", path, undefined, next);
      results.push(...page.results);
      // Behind a proxy, the link's host may not be the one that we can reach or should send the token to.
      next = page.next ? new URL(page.next).searchParams : null;
    }
    return results;
  }

  /** Any route under /api/v2/users/{user}/. A body or answer that is not JSON is a string. */
  async request<T = unknown>(method: string, path: string, body?: unknown, query: shapes.Query = {}): Promise<T> {
    try {
      return await this.#connection.request(method, path, body, query);
    } finally {
      // A write may have been made even though its answer never came.
      if (method !== "GET" && !READS_BY_POST.includes(path)) this.#cache.drop();
    }
  }

  /** Sends the edits that wait, and ends all subscriptions. Rejects if one of those edits fails. */
  async close(): Promise<void> {
    const outcomes = await this.#edits.flush();
    this.#connection.close();
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }

  async #cached<T>(path: string, body: shapes.Reading & { query?: string }): Promise<T> {
    await this.#edits.flush();
    if (!this.#cache.size) return this.request("POST", path, body);
    await (this.#watching ??= this.#watch());
    await nextTask();
    const key = path + JSON.stringify(body);
    const ask = () => this.request<T & { max_age: number }>("POST", path, body, { max_age: true });
    return this.#cache.get<T>(key) ?? this.#cache.fill(key, body.namespaces ?? [], ask);
  }

  #watch(): Promise<void> {
    return new Promise((resolve) => {
      const hasTried = () => resolve(clearTimeout(timer));
      const timer = setTimeout(hasTried, FIRST_CONNECTION_MS);
      const hear = (frame: Frame) => {
        this.#cache.hear(frame);
        hasTried();
      };
      // A refusal leaves the cache off, and the next request throws its cause.
      this.#connection.follow({}, hear, hasTried).catch(hasTried);
    });
  }
}
