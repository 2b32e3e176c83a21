// The open thread: loading it, sending to it, and following its run through lost connections.
import { signal } from "../vendor/view.js";
import { json, path, readEvents, request } from "../api.js";
import { refreshApprovals } from "../session.js";
import { Turn, turnsOf } from "./turn.js";

const RETRY_MILLISECONDS = 1000;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// Browsers have crypto.randomUUID only on HTTPS and localhost.
const createId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Counts changes to any thread, for the list to follow. */
export const changes = signal(0);

/** What was being written in the threads that the reader has left. */
const drafts = new Map();

class Conversation {
  /** Null while they load. */
  turns = signal(null);
  error = signal(null);
  offline = signal(false);
  #following = new AbortController();
  #sending = null;
  #closed = false;
  /** The last message that the server may have saved without its response arriving. */
  #unconfirmed = null;

  constructor(id) {
    this.id = signal(id);
    this.draft = drafts.get(id) ?? {
      text: signal(""),
      files: signal([]),
      recipient: signal(),
      error: signal(null),
    };
    if (id) this.load();
    else this.turns.value = [];
  }

  get last() {
    return this.turns.value?.at(-1);
  }

  get #path() {
    return path`threads/${this.id.value}`;
  }

  async load() {
    const leaving = this.#followAnew();
    try {
      const thread = await json(this.#path, { signal: leaving });
      this.turns.value = turnsOf(thread);
      this.error.value = null;
      this.#followUnfinished(leaving);
    } catch (error) {
      if (!leaving.aborted) this.error.value = error;
    }
  }

  /** Returns once the server has saved the message, and throws if it has not. */
  send(question, content, recipient) {
    return (this.#sending = this.#send(question, content, recipient));
  }

  async stop() {
    const turn = this.last;
    await this.#sending?.catch(() => {});
    const id = turn.run.value.run_id;
    if (id) await request(this.#path + path`/runs/${id}/cancel`, { method: "POST" });
  }

  /** Builds a finished turn again from its events, which have what the history leaves out. */
  async replay(turn) {
    const again = new Turn(turn.question, turn.run.value);
    again.replayed = true;
    await readEvents(await request(this.#events(turn)), undefined, (event) => again.hear(event));
    const whole = again.work.parts.value.length > 0;
    if (whole) this.turns.value = this.turns.value.map((each) => (each === turn ? again : each));
    return whole;
  }

  close() {
    this.#closed = true;
    this.#following.abort();
  }

  async #send(question, content, recipient) {
    const turn = new Turn(question, { status: "running" });
    // The ids are the idempotency key, so sending an unconfirmed message again reuses them.
    const fingerprint = JSON.stringify([content, recipient]);
    const id = this.#unconfirmed?.fingerprint === fingerprint ? this.#unconfirmed.id : createId();
    this.#unconfirmed = { id, fingerprint };
    turn.replayed = true;
    this.turns.value = [...this.turns.value, turn];
    let response;
    try {
      this.id.value ??= (await json("threads", { method: "POST" })).id;
      const body = {
        threadId: this.id.value,
        runId: id,
        messages: [{ id, role: "user", content }],
        forwardedProps: { recipient_agent: recipient },
      };
      response = await request(`${this.#path}/ag-ui`, { body });
    } catch (error) {
      this.turns.value = this.turns.value.filter((each) => each !== turn);
      throw error;
    } finally {
      changes.value++;
    }
    this.#unconfirmed = null;
    const runId = response.headers.get("x-run-id");
    this.turns.value = this.turns.value.filter((each) => each.run.value?.run_id !== runId);
    turn.run.value = { run_id: runId, status: "running" };
    this.#followUnfinished(this.#followAnew(), response);
  }

  /** `response` is the open stream of the last turn. Earlier turns can still wait for approval. */
  #followUnfinished(leaving, response) {
    for (const turn of this.turns.value.filter((each) => each.isUnfinished)) {
      this.#follow(turn, leaving, turn === this.last ? response : null);
    }
  }

  #followAnew() {
    this.#following.abort();
    if (!this.#closed) this.#following = new AbortController();
    return this.#following.signal;
  }

  #events(turn, after = "") {
    return this.#path + path`/runs/${turn.run.value.run_id}/events?protocol=ag-ui&after=${after}`;
  }

  /** Polls, because a stream for each waiting run would use up the browser's six connections. */
  async #waitForDecision(turn, leaving) {
    const url = this.#path + path`/runs/${turn.run.value.run_id}`;
    while (!leaving.aborted) {
      const run = await json(url, { signal: leaving }).catch((error) => ({ error }));
      if (run.error?.status === 404) return;
      if (run.run_id && run.last_event_id !== turn.lastEventId) return;
      await sleep(RETRY_MILLISECONDS);
    }
  }

  async #follow(turn, leaving, response) {
    turn.replayed ||= !turn.lastEventId;
    while (!leaving.aborted && turn.isUnfinished) {
      if (turn.status === "waiting" && turn !== this.last)
        await this.#waitForDecision(turn, leaving);
      const before = turn.lastEventId;
      try {
        response ??= await request(this.#events(turn, before), { signal: leaving });
      } catch (error) {
        if (error.status === 404) return this.load();
      }
      this.offline.value = !response && !leaving.aborted;
      if (response) {
        await readEvents(response, leaving, (event, id) => {
          turn.hear(event);
          turn.lastEventId = id ?? turn.lastEventId;
        });
        refreshApprovals();
      }
      response = null;
      if (turn.lastEventId === before) await sleep(RETRY_MILLISECONDS);
    }
    // Of a run that a worker or a program has finished, the text is only in the history.
    const told = turn.work.parts.value.at(-1)?.kind === "text";
    const isSending = !this.last.run.value?.run_id && this.last.underWay;
    if (!leaving.aborted && turn.status === "completed" && !told && !isSending) this.load();
  }
}

export const current = signal(new Conversation(null));

/** Makes a thread the current one. Null begins a new one. */
export function open(id) {
  if (id === current.peek().id.peek()) return;
  const left = current.peek();
  left.close();
  drafts.set(left.id.peek(), left.draft);
  current.value = new Conversation(id);
  drafts.delete(id);
}
