/** Answers to recalls, served only while the stream vouches that nothing they cover has changed. */

import { type Frame, MISSED_HEARTBEATS } from "./connection.js";

const HOT_HITS = 3;
const HOT_MS = 15 * 60_000;
const COLD_MS = 2 * 3600_000;

interface Entry {
  /** Empty when the recall covers all namespaces. */
  namespaces: string[];
  askedAt: number;
  maxAgeMs: number;
  hits: number;
  /** JSON, so that each caller gets a copy of their own. */
  answer?: string;
}

/** Times are the wall clock's, which goes on while a laptop sleeps. */
export class Cache {
  /** The least recently used comes first. */
  readonly #entries = new Map<string, Entry>();
  #heardAt = 0;
  #patienceMs = 0;

  constructor(readonly size: number) {}

  get<T>(key: string): T | undefined {
    const [entry, now] = [this.#entries.get(key), Date.now()];
    if (!entry?.answer || now - this.#heardAt >= this.#patienceMs) return undefined;
    if (now - entry.askedAt >= Math.min(entry.maxAgeMs, entry.hits >= HOT_HITS ? HOT_MS : COLD_MS)) return undefined;
    entry.hits++;
    this.#putLast(key, entry);
    return JSON.parse(entry.answer);
  }

  /** The entry is made before asking. A change that races the answer drops it, so that answer is never served. */
  async fill<T>(key: string, namespaces: string[], ask: () => Promise<T & { max_age: number }>): Promise<T> {
    const entry: Entry = { namespaces: [...namespaces], askedAt: Date.now(), maxAgeMs: 0, hits: 0 };
    this.#putLast(key, entry);
    if (this.#entries.size > this.size) this.#entries.delete(this.#entries.keys().next().value!);
    const { max_age, ...answer } = await ask();
    Object.assign(entry, { maxAgeMs: 1000 * max_age, answer: JSON.stringify(answer) });
    return answer as T;
  }

  drop(namespace?: string): void {
    for (const [key, { namespaces }] of this.#entries) {
      if (!namespace || !namespaces.length || namespaces.includes(namespace)) this.#entries.delete(key);
    }
  }

  /** Takes in a frame of a stream that covers every namespace. */
  hear(frame: Frame): void {
    if (frame.type !== "heartbeat") this.drop(frame.type ? undefined : frame.namespace);
    if (frame.type === "ready") this.#patienceMs = 1000 * MISSED_HEARTBEATS * frame.heartbeat;
    if (frame.type === "lost") this.#patienceMs = 0;
    this.#heardAt = Date.now();
  }

  #putLast(key: string, entry: Entry): void {
    this.#entries.delete(key);
    this.#entries.set(key, entry);
  }
}
