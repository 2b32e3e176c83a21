// The microphone and the loudspeaker, as 24 kHz mono PCM.
const RATE = 24_000;

const TROUBLES = {
  NotAllowedError: "The microphone is blocked. Allow it for this page, and try again.",
  NotFoundError: "No microphone was found. Connect one, and try again.",
  NotReadableError: "Another program is using the microphone.",
};

export class Audio {
  #context = new AudioContext({ sampleRate: RATE });
  #meter = new AnalyserNode(this.#context, { fftSize: 512 });
  #playing = new Set();
  #queuedUntil = 0;
  #microphone;

  async record(onChunk) {
    if (!navigator.mediaDevices) {
      throw new Error("Browsers allow the microphone only on localhost or over HTTPS.");
    }
    const audio = { channelCount: 1, echoCancellation: true, noiseSuppression: true };
    this.#microphone = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
      throw new Error(TROUBLES[error.name] ?? error.message);
    });
    // The call can have been ended while the browser was asking for permission.
    if (this.#context.state === "closed") return this.close();
    await this.#context.audioWorklet.addModule(new URL("recorder.js", import.meta.url));
    const recorder = new AudioWorkletNode(this.#context, "recorder", { numberOfOutputs: 0 });
    recorder.port.onmessage = ({ data }) => onChunk(data);
    const source = this.#context.createMediaStreamSource(this.#microphone);
    source.connect(recorder);
    source.connect(this.#meter);
  }

  set muted(muted) {
    for (const track of this.#microphone?.getTracks() ?? []) track.enabled = !muted;
  }

  /** How loud either side is now, from 0 to 1. */
  get level() {
    const samples = new Float32Array(this.#meter.fftSize);
    this.#meter.getFloatTimeDomainData(samples);
    return Math.min(Math.max(...samples), 1);
  }

  /** `onQuiet` is called when nothing is left to play. */
  play(base64, onQuiet) {
    const bytes = Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));
    const samples = new Int16Array(bytes.buffer, 0, bytes.length >> 1);
    if (!samples.length) return;
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: RATE });
    buffer.copyToChannel(
      Float32Array.from(samples, (sample) => sample / 0x8000),
      0,
    );
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#context.destination);
    source.connect(this.#meter);
    source.onended = () => this.#playing.delete(source) && !this.#playing.size && onQuiet();
    const start = Math.max(this.#queuedUntil, this.#context.currentTime);
    source.start(start);
    this.#queuedUntil = start + buffer.duration;
    this.#playing.add(source);
  }

  hush() {
    for (const source of this.#playing) source.stop();
    this.#queuedUntil = 0;
  }

  close() {
    for (const track of this.#microphone?.getTracks() ?? []) track.stop();
    if (this.#context.state !== "closed") this.#context.close();
  }
}
