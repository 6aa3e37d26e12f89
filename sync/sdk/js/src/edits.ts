/** Edits to one memory that follow each other closely are sent as one. */

import type { EditFields, Memory } from "./shapes.js";

const DEBOUNCE_MS = 200;

type Send = (id: string, edit: EditFields & { version: number }) => Promise<Memory>;

class Batch {
  readonly fields: EditFields = {};
  readonly saved: Promise<Memory>;
  isDue = false;
  /** It is ahead of the version that the caller named when their own earlier edit came between. */
  #sent: number;
  #timer?: ReturnType<typeof setTimeout>;
  #start!: () => void;

  constructor(
    id: string,
    readonly named: number,
    send: Send,
    earlier?: Batch,
  ) {
    this.#sent = named;
    this.saved = new Promise<void>((start) => (this.#start = start)).then(async () => {
      const before = await earlier?.saved.catch(() => undefined);
      if (earlier && before?.version === earlier.#sent + 1 && earlier.named <= named && named <= earlier.#sent) {
        this.#sent = before.version;
      }
      return send(id, { ...this.fields, version: this.#sent });
    });
  }

  add(fields: EditFields): void {
    Object.assign(this.fields, JSON.parse(JSON.stringify(fields)));
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.sendNow(), DEBOUNCE_MS);
  }

  sendNow(): Promise<Memory> {
    clearTimeout(this.#timer);
    this.isDue = true;
    this.#start();
    return this.saved;
  }
}

export class Edits {
  /** The last unsaved batch of each memory. It waits for those before it. */
  readonly #unsaved = new Map<string, Batch>();

  constructor(readonly send: Send) {}

  /** Async, so that each caller has a promise of their own, whose rejection is reported if they ignore it. */
  async add(id: string, version: number, fields: EditFields): Promise<Memory> {
    let batch = this.#unsaved.get(id);
    if (!batch || batch.isDue || batch.named !== version) {
      batch?.sendNow();
      const next = (batch = new Batch(id, version, this.send, batch));
      const forget = () => this.#unsaved.get(id) === next && this.#unsaved.delete(id);
      next.saved.then(forget, forget);
      this.#unsaved.set(id, next);
    }
    batch.add(fields);
    return batch.saved;
  }

  /** Sends all that waits, now. */
  flush(): Promise<PromiseSettledResult<Memory>[]> {
    return Promise.allSettled([...this.#unsaved.values()].map((batch) => batch.sendNow()));
  }
}
