/** Requests that are safe to retry, and a stream that resumes where it broke. */

import type { Change, Memory, Query } from "./shapes.js";

export const MISSED_HEARTBEATS = 2;
const PASSING_STATUSES = [0, 429, 502, 503, 504];
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;

export interface Problem {
  status: number;
  detail: string;
  /** With 409: the memory as it now stands. */
  current?: Memory | null;
  errors?: { field: string; message: string }[];
}

/** `problem` is the server's whole answer. `status` is 0 when there was none. */
export class MemobaseError extends Error {
  override name = "MemobaseError";
  readonly status: number;

  constructor(
    readonly problem: Problem,
    options?: ErrorOptions,
  ) {
    super(problem.detail, options);
    this.status = problem.status;
  }
}

export type Frame =
  | (Change & { type?: undefined })
  | { type: "ready"; after: number; heartbeat: number }
  | { type: "heartbeat" | "resync"; after: number }
  | { type: "lost" };

export interface StreamOptions {
  after?: number;
  namespaces?: string[];
}

const pauseAfter = (failures: number) =>
  Math.min(FIRST_PAUSE_MS * 2 ** failures, LONGEST_PAUSE_MS) * (0.5 + Math.random() / 2);

/** `crypto.randomUUID` is missing from pages that are served over plain HTTP. */
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** A subprotocol may not hold brackets, which `encodeURIComponent` leaves. */
const asSubprotocol = (token: string) => encodeURIComponent(token).replaceAll("(", "%28").replaceAll(")", "%29");

export class Connection {
  readonly #base: string;
  readonly #token: string;
  readonly #streams = new Set<() => void>();
  #isClosed = false;

  constructor(
    url: string,
    token: string,
    user: string,
    readonly timeoutMs: number,
    readonly retries: number,
  ) {
    if (!/^https?:\/\//.test(url)) throw new TypeError("url must start with http:// or https://");
    this.#base = `${url.replace(/\/+$/, "")}/api/v2/users/${encodeURIComponent(user)}`;
    this.#token = token.trim();
  }

  #url(path: string, query: Query | URLSearchParams): string {
    const pairs = Object.entries(query).flatMap(([name, values]) => [values ?? []].flat().map((v) => [name, `${v}`]));
    const sent = query instanceof URLSearchParams ? query : new URLSearchParams(pairs);
    return `${this.#base}${path && "/"}${path.split("/").map(encodeURIComponent).join("/")}?${sent}`;
  }

  async request<T>(method: string, path: string, body: unknown, query: Query | URLSearchParams): Promise<T> {
    if (this.#isClosed) throw new Error("This client is closed.");
    const url = this.#url(path, query);
    // Every attempt has the same key, so a write whose answer was lost is not made again.
    const headers = { Authorization: `Bearer ${this.#token}`, "Idempotency-Key": newKey() };
    const options = { method, headers, body: typeof body === "string" ? body : JSON.stringify(body) };
    const patience = Math.ceil(this.timeoutMs + 1000 * (Number("wait" in query && query.wait) || 0));
    for (let failures = 0; ; failures++) {
      let error: MemobaseError;
      let pause = pauseAfter(failures);
      try {
        const reply = await fetch(url, { ...options, signal: AbortSignal.timeout(patience) });
        const [text, type] = [await reply.text(), reply.headers.get("Content-Type")];
        if (reply.ok) return (type === "application/json" && text ? JSON.parse(text) : text || null) as T;
        const detail = `${new URL(url).origin} answered ${reply.status}, and not as Memobase does.`;
        error = new MemobaseError(
          type === "application/problem+json" ? JSON.parse(text) : { status: reply.status, detail },
        );
        pause = 1000 * Number(reply.headers.get("Retry-After")) || pause;
      } catch (cause) {
        error = new MemobaseError({ status: 0, detail: `No answer from the server: ${cause}` }, { cause });
      }
      if (!PASSING_STATUSES.includes(error.status) || failures === this.retries || pause > this.timeoutMs) throw error;
      await new Promise((resume) => setTimeout(resume, pause));
    }
  }

  /** Hands on every frame, and `lost` at each break, until it is stopped or refused. Returns what stops it. */
  async follow(
    { after, namespaces }: StreamOptions,
    onFrame: (frame: Frame) => void,
    onRefusal: (error: MemobaseError) => void,
  ): Promise<() => void> {
    // Node has its own from version 22.
    const Socket = globalThis.WebSocket ?? (await import("ws")).WebSocket;
    if (this.#isClosed) throw new Error("This client is closed.");
    let socket: WebSocket;
    let timer: ReturnType<typeof setTimeout>;
    let failures = 0;
    let patience = this.timeoutMs;

    const later = (action: () => void, ms: number) => {
      clearTimeout(timer);
      timer = setTimeout(action, ms);
    };
    const hangUp = () => {
      clearTimeout(timer);
      socket.onmessage = socket.onclose = null;
      socket.close();
      onFrame({ type: "lost" });
    };
    const stop = () => void (this.#streams.delete(stop) && hangUp());
    const retry = () => {
      hangUp();
      later(open, pauseAfter(failures++));
    };
    const hear = (frame: Frame | (Problem & { type: "error" })) => {
      if (frame.type === "error") {
        if ([500, ...PASSING_STATUSES].includes(frame.status)) return retry();
        stop();
        return onRefusal(new MemobaseError(frame));
      }
      if (frame.type === "ready") [failures, patience] = [0, 1000 * MISSED_HEARTBEATS * frame.heartbeat];
      after = "after" in frame ? frame.after : (frame as Change).seq;
      later(retry, patience);
      onFrame(frame);
    };
    const open = () => {
      const url = this.#url("stream", { after, namespaces }).replace(/^http/, "ws");
      socket = new Socket(url, ["bearer", asSubprotocol(this.#token)]);
      socket.onmessage = ({ data }) => hear(JSON.parse(data));
      socket.onclose = retry;
      socket.onerror = () => {}; // `close` follows. With no listener, `ws` would throw.
      later(retry, (patience = this.timeoutMs));
    };

    open();
    this.#streams.add(stop);
    return stop;
  }

  close(): void {
    this.#isClosed = true;
    for (const stop of this.#streams) stop();
  }
}
