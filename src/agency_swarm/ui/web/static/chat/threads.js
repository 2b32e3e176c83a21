// The sidebar's list of threads, with renaming and deleting.
import { html, signal, useEffect, useLayoutEffect, useRef, useSignal } from "../vendor/view.js";
import { Check, Pencil, SquarePen, Trash2, X } from "../vendor/icons.js";
import { json, path, request } from "../api.js";
import { Icon, IconButton, Notice } from "../controls.js";
import { go, link, route } from "../session.js";
import { changes, current, open } from "./conversation.js";

const PAGE = 50;

export const threads = signal([]);

export const titleOf = (thread) => thread?.title ?? "New chat";

export function ThreadList({ shown }) {
  const pages = useSignal(1);
  const error = useSignal(null);
  useEffect(() => {
    let latest = true;
    const page = (_, index) => json(`threads?limit=${PAGE}&offset=${index * PAGE}`);
    Promise.all(Array.from({ length: pages.value }, page)).then(
      (found) => latest && (threads.value = found.flatMap((each) => each.threads)),
      (failure) => (error.value = failure),
    );
    return () => (latest = false);
  }, [pages.value, changes.value]);

  const change = async (thread, options) => {
    error.value = null;
    try {
      await request(path`threads/${thread.id}`, options);
      if (options.method === "DELETE" && current.value.id.value === thread.id) {
        if (route.value.view === "chat") go("chat");
        open(null);
      }
    } catch (failure) {
      error.value = failure;
    }
    changes.value++;
  };
  return html`
    <nav class="threads" aria-label="Chats">
      <a class="button" href=${link("chat")}>
        <${Icon} of=${SquarePen} />
        New chat
      </a>
      ${
        error.value &&
        html`
          <${Notice}>${error.value.message}<//>
        `
      }
      <h2>Recent</h2>
      <ul>
        ${threads.value.map(
          (each) => html`
            <${Thread} key=${each.id} thread=${each} shown=${each.id === shown} change=${change} />
          `,
        )}
        ${
          threads.value.length === 0 &&
          html`
            <li class="muted none">Your chats will be listed here.</li>
          `
        }
        ${
          threads.value.length === pages.value * PAGE &&
          html`
            <li>
              <button class="entry muted" onClick=${() => pages.value++}>Show older chats</button>
            </li>
          `
        }
      </ul>
    </nav>
  `;
}

function Thread({ thread, shown, change }) {
  const mode = useSignal(null);
  const row = useRef();
  useLayoutEffect(() => {
    if (mode.value !== null) row.current.querySelector("a, input, button").focus();
  }, [mode.value]);
  const leave = () => (mode.value = "listed");
  const submit = (event) => {
    event.preventDefault();
    const title = event.target.elements.title?.value;
    change(
      thread,
      title === undefined ? { method: "DELETE" } : { method: "PATCH", body: { title } },
    );
    leave();
  };
  if (mode.value === "rename" || mode.value === "delete") {
    const renames = mode.value === "rename";
    return html`
      <li ref=${row}>
        <form
          class="entry"
          onSubmit=${submit}
          onKeyDown=${(event) => event.key === "Escape" && leave()}
        >
          ${
            renames
              ? html`
                  <input
                    class="grow"
                    name="title"
                    aria-label="Title"
                    maxlength="200"
                    defaultValue=${thread.title}
                  />
                `
              : html`
                  <span class="grow">Delete this chat?</span>
                `
          }
          <${IconButton} icon=${X} label="Cancel" onClick=${leave} />
          <${IconButton} icon=${Check} label=${renames ? "Save" : "Yes, delete"} type="submit" />
        </form>
      </li>
    `;
  }
  return html`
    <li ref=${row} class="thread">
      <a class="entry" href=${link("chat", thread.id)} aria-current=${shown ? "page" : null}>
        <span class="grow">${titleOf(thread)}</span>
      </a>
      <span class="actions">
        <${IconButton} icon=${Pencil} label="Rename" onClick=${() => (mode.value = "rename")} />
        <${IconButton} icon=${Trash2} label="Delete" onClick=${() => (mode.value = "delete")} />
      </span>
    </li>
  `;
}
