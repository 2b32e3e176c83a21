// One message of the user's and all that answers it, built from the history or from AG-UI events.
import { signal } from "../vendor/view.js";

const DELAY_NOTICES = new Map([
  ["model_call_slow", "The model is slow to respond"],
  ["model_call_retry", "Retrying the model call"],
]);

const append = (list, entry) => ((list.value = [...list.value, entry]), entry);

/** What one agent, and those whom it hands off to, did about one message. */
class Work {
  kind = "work";
  parts = signal([]);
  ended = signal(false);
  failed = signal(false);

  constructor(agent) {
    this.agents = signal(agent ? [agent] : []);
  }

  get agent() {
    return this.agents.value.at(-1);
  }

  /** The server says that a structure's members have ended only when all have. */
  get busy() {
    const last = this.parts.value.at(-1);
    return !this.ended.value && !(last?.kind === "text" && !last.open.value);
  }

  takenBy(agent) {
    if (agent && agent !== this.agent) append(this.agents, agent);
    return this;
  }

  add(part) {
    return append(this.parts, { agent: this.agent, status: signal(), ...part });
  }

  remove(part) {
    this.parts.value = this.parts.value.filter((each) => each !== part);
  }
}

export class Turn {
  work = new Work();
  /** The run as the server sums it up. */
  run = signal(null);
  signIn = signal(null);
  /** What to say while the current model call is slow or being retried. */
  delayNotice = signal(null);
  #calls = new Map();
  #texts = new Map();
  #delegates = new Map();

  constructor(question, run) {
    this.question = question;
    this.run.value = run;
    /** Where its stream of events continues from. */
    this.lastEventId = run?.last_event_id;
  }

  get status() {
    return this.run.value?.status ?? "completed";
  }

  get underWay() {
    return this.status === "running" || this.status === "queued";
  }

  get isUnfinished() {
    return this.underWay || this.status === "waiting";
  }

  /** Takes an entry of a thread's `messages`. */
  recall(entry) {
    if (entry.type === "result") {
      this.#setStatus({ toolCallId: entry.call_id, status: entry.status });
      return this.#answer(entry.call_id, entry.output ?? "");
    }
    const work = entry.caller ? this.#delegate(entry.parent, entry.agent, entry.parent) : this.work;
    work.takenBy(entry.agent);
    if (entry.type === "call")
      this.#call(work, entry.call_id, entry.tool).input.value = entry.arguments ?? "";
    else if (entry.role === "assistant")
      this.#say(work, entry.text, false).status.value = entry.status;
  }

  /** Takes an AG-UI event. */
  hear(event) {
    const work = this.#delegates.get(event.subagentRunId) ?? this.work;
    const [text, call] = [this.#texts.get(event.messageId), this.#calls.get(event.toolCallId)];
    this.delayNotice.value = DELAY_NOTICES.get(event.type === "CUSTOM" && event.name) ?? null;
    switch (event.type) {
      case "RUN_STARTED":
        this.run.value = { ...this.run.value, run_id: event.runId, status: "running" };
        break;
      case "SUBAGENT_STARTED": {
        const within = this.#delegates.get(event.parentSubagentRunId);
        this.#delegate(event.subagentRunId, event.name, event.parentToolCallId, within);
        break;
      }
      case "SUBAGENT_FINISHED":
      case "SUBAGENT_ERROR":
        work.ended.value = event.outcome?.type !== "suspended";
        work.failed.value = event.type === "SUBAGENT_ERROR";
        break;
      case "TEXT_MESSAGE_START":
        if (!text) this.#texts.set(event.messageId, this.#say(work.takenBy(event.name), "", true));
        break;
      case "TEXT_MESSAGE_CONTENT":
        text.text.value += event.delta;
        break;
      case "TEXT_MESSAGE_END":
        text.open.value = false;
        break;
      case "TOOL_CALL_START":
        this.#call(work, event.toolCallId, event.toolCallName).input.value = "";
        break;
      case "TOOL_CALL_ARGS":
        call.input.value += event.delta;
        break;
      case "TOOL_CALL_RESULT":
        this.#answer(event.toolCallId, event.content);
        break;
      case "CUSTOM":
        this.#note(work, event.name, event.value);
    }
  }

  #note(work, name, value) {
    if (name === "agent") work.takenBy(value);
    if (name === "step_status") this.#setStatus(value);
    if (name === "run") this.run.value = value;
    if (name === "withdrawn") {
      const text = this.#texts.get(value.messageId);
      for (const each of [this.work, ...this.#delegates.values()]) each.remove(text);
    }
    if (name === "oauth_redirect") this.signIn.value = value;
    if (name === "oauth_status" && value.status !== "pending") this.signIn.value = null;
    if (name === "plan_updated") {
      work.plan ??= work.add({ kind: "plan", steps: signal([]) });
      work.plan.steps.value = value;
    }
  }

  #setStatus({ toolCallId, messageId, status }) {
    const part = this.#calls.get(toolCallId) ?? this.#texts.get(messageId);
    if (part) part.status.value = status;
  }

  #say(work, text, open) {
    return work.add({ kind: "text", text: signal(text), open: signal(open) });
  }

  #call(work, id, tool) {
    if (!this.#calls.has(id)) {
      const call = { kind: "call", id, tool, input: signal(""), output: signal(), work: signal() };
      this.#calls.set(id, work.add(call));
    }
    return this.#calls.get(id);
  }

  #answer(id, output) {
    const call = this.#calls.get(id);
    if (!call) return;
    call.output.value = output;
    if (call.work.value) call.work.value.ended.value = true;
  }

  #delegate(id, agent, callId, within = this.work) {
    if (!this.#delegates.has(id)) {
      const [work, call] = [new Work(agent), this.#calls.get(callId)];
      this.#delegates.set(id, work);
      if (call) call.work.value = work;
      else append(within.parts, work);
    }
    return this.#delegates.get(id);
  }
}

/** Returns a thread's turns. Imported messages have no run, and the entries of runs interleave. */
export function turnsOf({ messages, runs }) {
  const byId = new Map(runs.map((run) => [run.run_id, run]));
  const turns = [];
  const turnsByRunId = new Map();
  for (const entry of messages) {
    const asks = entry.role === "user" && !entry.caller;
    if (asks || !turns.length) {
      turns.push(new Turn(asks ? entry : null, byId.get(entry.run_id) ?? null));
      if (entry.run_id) turnsByRunId.set(entry.run_id, turns.at(-1));
    }
    (turnsByRunId.get(entry.run_id) ?? turns.at(-1)).recall(entry);
  }
  return turns;
}
