// Requests to the server, with the token if it wants one.
import { createParser } from "./vendor/events.js";
import { batch } from "./vendor/view.js";
import { token } from "./token.js";

export class Refusal extends Error {
  constructor(message, response) {
    super(message);
    /** 0 when the server was not reached. */
    this.status = response?.status ?? 0;
    this.wantsToken = response?.headers.get("www-authenticate") === "Bearer";
  }
}

/** Encodes each value in a path, as in path`threads/${id}`. */
export const path = (parts, ...values) =>
  String.raw({ raw: parts }, ...values.map(encodeURIComponent));

export async function request(url, { method, body, signal } = {}) {
  const headers = {
    ...(token.value && { authorization: `Bearer ${token.value}` }),
    ...(body && { "content-type": "application/json" }),
  };
  method ??= body ? "POST" : "GET";
  let response;
  try {
    response = await fetch(`api/${url}`, { method, headers, signal, body: JSON.stringify(body) });
  } catch {
    throw new Refusal("The server cannot be reached. Check that it is still running.");
  }
  if (response.ok) return response;
  const { error, detail } = await response.json().catch(() => ({}));
  const reason = error ?? detail?.[0]?.msg ?? detail;
  throw new Refusal(reason ?? `The server answered ${response.status}.`, response);
}

export const json = async (url, options) => (await request(url, options)).json();

/** Calls `listener` with each event and its id, and returns when the stream ends or breaks. */
export async function readEvents(response, signal, listener) {
  const parser = createParser({ onEvent: ({ data, id }) => listener(JSON.parse(data), id) });
  const reader = response.body.pipeThrough(new TextDecoderStream(), { signal }).getReader();
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    batch(() => parser.feed(value));
  }
}
