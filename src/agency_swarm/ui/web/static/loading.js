// Data that a view shows, and keeps fresh.
import { useEffect, useSignal } from "./vendor/view.js";
import { json } from "./api.js";

/** Returns `{data, error, reload}`. The earlier data stays while more is on its way. */
export function useJson(url, everySeconds) {
  const state = useSignal({});
  const attempt = useSignal(0);
  useEffect(() => {
    const leaving = new AbortController();
    let timer;
    const load = async (again) => {
      if (!(again && document.hidden)) {
        const next = await json(url, { signal: leaving.signal }).then(
          (data) => ({ data }),
          (error) => ({ data: state.peek().data, error }),
        );
        if (leaving.signal.aborted) return;
        state.value = next;
      }
      if (everySeconds) timer = setTimeout(load, everySeconds * 1000, true);
    };
    load(false);
    return () => {
      leaving.abort();
      clearTimeout(timer);
    };
  }, [url, everySeconds, attempt.value]);
  return { ...state.value, reload: () => attempt.value++ };
}
