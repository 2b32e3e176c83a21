// The chat: a welcome or the transcript, the composer, and beside them the live graph.
import { html, signal, useLayoutEffect } from "../vendor/view.js";
import { PanelRight } from "../vendor/icons.js";
import { Avatar, Failure, IconButton, Placeholder, Spinner } from "../controls.js";
import { LiveGraph } from "../graph/view.js";
import { Header } from "../header.js";
import { about, go, isOperator, link, route } from "../session.js";
import { Composer, submit } from "./composer.js";
import { current, open } from "./conversation.js";
import { threads, titleOf } from "./threads.js";
import { Transcript } from "./transcript.js";

const ANNOUNCEMENTS = {
  completed: "The answer is complete.",
  waiting: "A call is waiting for approval.",
};

const graphShown = signal(localStorage.getItem("graph") === "true");

function toggleGraph() {
  localStorage.setItem("graph", (graphShown.value = !graphShown.value));
}

export function ChatView({ id }) {
  useLayoutEffect(() => open(id), [id, route.value]);
  const chat = current.value;
  // A new chat gets its id, and so its address, with its first message.
  useLayoutEffect(() => {
    if (!id && chat === current.peek() && chat.id.value) go("chat", chat.id.value);
  }, [chat.id.value]);
  const thread = threads.value.find((each) => each.id === chat.id.value);
  return html`
    <${Header} title=${thread || !id ? titleOf(thread) : "Chat"}>
      ${
        isOperator() &&
        html`
          <${IconButton}
            icon=${PanelRight}
            label="Show the graph beside the chat"
            kind="wide"
            aria-pressed=${graphShown.value}
            onClick=${toggleGraph}
          />
        `
      }
    <//>
    <div class="split">
      <div class="chat"><${Body} chat=${chat} /></div>
      ${
        isOperator() &&
        graphShown.value &&
        html`
          <aside class="beside wide" aria-label="Graph"><${LiveGraph} cramped /></aside>
        `
      }
    </div>
  `;
}

function Body({ chat }) {
  const [turns, error] = [chat.turns.value, chat.error.value];
  if (error?.status === 404) {
    return html`
      <${Placeholder} title="This chat is gone">
        <p>It was deleted, or the server has restarted. To keep chats, give the agency a store.</p>
        <a class="button" href=${link("chat")}>Start a new chat</a>
      <//>
    `;
  }
  if (error)
    return html`
      <${Failure} title="The chat did not load" error=${error} retry=${() => chat.load()} />
    `;
  if (!turns)
    return html`
      <div class="placeholder"><${Spinner} /></div>
    `;
  return html`
    ${
      turns.length
        ? html`
            <${Transcript} key=${chat.id.peek()} chat=${chat} />
          `
        : html`
            <${Welcome} chat=${chat} />
          `
    }
    <${Composer} chat=${chat} />
    <p class="unseen" role="status">${ANNOUNCEMENTS[chat.last?.status]}</p>
  `;
}

function Welcome({ chat }) {
  const { agents } = about.value;
  const agent = agents.find((each) => each.name === chat.draft.recipient.value) ?? agents[0];
  if (!agent) {
    return html`
      <${Placeholder} title="This agency has no entry point">
        <p>Give it one as its first argument, as in Agency(agent).</p>
      <//>
    `;
  }
  return html`
    <div class="placeholder welcome">
      <${Avatar} name=${agent.name} />
      <h2>How can ${agent.name} help?</h2>
      <p>${agent.description}</p>
      <div class="starters">
        ${agent.conversation_starters.map(
          (text) => html`
            <button onClick=${() => submit(chat, text)}>${text}</button>
          `,
        )}
      </div>
    </div>
  `;
}
