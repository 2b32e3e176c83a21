// Runs on the audio thread, and posts the microphone's samples as 16-bit PCM, 25 times a second.
registerProcessor(
  "recorder",
  class extends AudioWorkletProcessor {
    #chunk = new Int16Array(sampleRate / 25);
    #filled = 0;

    process([[samples = []]]) {
      for (const sample of samples) {
        this.#chunk[this.#filled++] = Math.max(-1, Math.min(1, sample)) * 0x7fff;
        if (this.#filled === this.#chunk.length) {
          this.port.postMessage(this.#chunk);
          this.#filled = 0;
        }
      }
      return true;
    }
  },
);
