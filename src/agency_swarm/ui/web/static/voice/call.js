// One call over /realtime, and its transcript.
import { signal } from "../vendor/view.js";
import { token } from "../token.js";
import { Audio } from "./audio.js";

export class Call {
  /** "connecting", "listening", "speaking" or "ended". */
  state = signal("connecting");
  agent = signal(null);
  muted = signal(false);
  error = signal(null);
  wantsToken = signal(false);
  /** By id. Each is `{who, text}`, where `who` is "user", "agent" or "event". */
  lines = signal(new Map());
  audio = new Audio();
  #socket;

  async begin() {
    try {
      await this.audio.record(
        (chunk) => this.#socket?.readyState === WebSocket.OPEN && this.#socket.send(chunk),
      );
      if (this.state.value !== "ended") this.#connect();
    } catch (error) {
      if (this.state.value !== "ended") this.end(error.message);
    }
  }

  toggleMute() {
    this.audio.muted = this.muted.value = !this.muted.value;
  }

  end(error = null) {
    if (this.#socket) Object.assign(this.#socket, { onmessage: null, onclose: null }).close(1000);
    this.audio.close();
    this.state.value = "ended";
    this.error.value = error;
  }

  #connect() {
    const url = new URL("realtime", location.href.replace(/^http/, "ws"));
    const escaped = token.value.replace(/\W/g, (found) => `%${found.charCodeAt(0).toString(16)}`);
    this.#socket = Object.assign(new WebSocket(url, escaped ? ["bearer-escaped", escaped] : []), {
      onopen: () => (this.state.value = "listening"),
      onmessage: ({ data }) => this.#hear(JSON.parse(data)),
      onclose: ({ code, reason }) => {
        this.wantsToken.value = reason === "unauthorized";
        this.end(code === 1000 ? null : reason || "The connection to the server was lost.");
      },
    });
  }

  #hear(event) {
    const note = (text) => this.#write(Symbol(), "event", () => text);
    switch (event.type) {
      case "audio":
        this.state.value = "speaking";
        return this.audio.play(
          event.audio,
          () => this.state.value === "speaking" && (this.state.value = "listening"),
        );
      case "audio_interrupted":
        return this.audio.hush();
      case "agent_start":
        return (this.agent.value = event.agent);
      case "handoff":
        this.agent.value = event.to;
        return note(`Handed over to ${event.to}`);
      case "tool_start":
        return note(`${event.agent} runs ${event.tool}`);
      case "tool_approval_required":
        return note(`${event.tool} needs an approval, which cannot be given in a call`);
      case "guardrail_tripped":
        this.audio.hush();
        return note("A guardrail stopped the reply");
      case "error":
        return (this.error.value = event.error);
      case "history_added":
        // Speech is transcribed later, often after the reply has begun. This keeps its place.
        return (
          event.item.role === "user" && this.#write(event.item.item_id, "user", (text) => text)
        );
      case "raw_model_event":
        return this.#transcribe(event.raw_type, event.data);
    }
  }

  #transcribe(type, data) {
    if (type === "transcript_delta")
      this.#write(data.item_id, "agent", (text) => text + data.delta);
    if (type === "input_audio_transcription_completed")
      this.#write(data.item_id, "user", () => data.transcript);
    // The provider sends audio faster than it is spoken, so its reply can be over while it plays.
    if (data.type === "input_audio_buffer.speech_started") this.audio.hush();
  }

  #write(id, who, change) {
    const line = this.lines.value.get(id) ?? { who, agent: this.agent.value, text: "" };
    this.lines.value = new Map(this.lines.value).set(id, { ...line, text: change(line.text) });
  }
}
