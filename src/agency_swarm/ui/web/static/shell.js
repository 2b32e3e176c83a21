// The sidebar, and the view that the address names.
import { html, useEffect, useRef } from "./vendor/view.js";
import { Activity, MessageSquare, Network } from "./vendor/icons.js";
import { Badge, Icon } from "./controls.js";
import { drawerOpen } from "./header.js";
import { about, agencyName, approvals, isOperator, link, route } from "./session.js";
import { ThemeButton } from "./theme.js";
import { ChatView } from "./chat/view.js";
import { current } from "./chat/conversation.js";
import { ThreadList } from "./chat/threads.js";
import { GraphView } from "./graph/view.js";
import { RunsView } from "./runs/view.js";

const VIEWS = {
  chat: { label: "Chat", icon: MessageSquare, View: ChatView, allowed: () => about.value },
  graph: { label: "Graph", icon: Network, View: GraphView, allowed: isOperator },
  runs: { label: "Runs", icon: Activity, View: RunsView, allowed: isOperator },
};

export function Shell() {
  const views = Object.keys(VIEWS).filter((name) => VIEWS[name].allowed());
  const { view, id } = views.includes(route.value.view)
    ? route.value
    : { view: views[0], id: null };
  const close = () => (drawerOpen.value = false);
  return html`
    <div class="shell" data-drawer=${drawerOpen.value}>
      <button class="skip button" onClick=${() => document.querySelector("main").focus()}>
        Skip to the content
      </button>
      <${Sidebar} views=${views} view=${view} close=${close} />
      <div class="scrim" onClick=${close} />
      <main tabindex="-1" inert=${drawerOpen.value}><${VIEWS[view].View} id=${id} /></main>
    </div>
  `;
}

matchMedia("(width <= 760px)").addEventListener("change", () => (drawerOpen.value = false));

function Sidebar({ views, view, close }) {
  const element = useRef();
  useEffect(() => {
    if (!drawerOpen.value) return;
    element.current.querySelector("a").focus();
    return () => document.querySelector(".menu")?.focus();
  }, [drawerOpen.value]);
  const waiting = approvals.value?.length > 0;
  const tab = (name) => html`
    <a
      class="entry"
      href=${link(name, name === "chat" && current.value.id.value)}
      aria-current=${name === view ? "page" : null}
    >
      <${Icon} of=${VIEWS[name].icon} />
      <span class="grow">${VIEWS[name].label}</span>
      ${
        name === "runs" &&
        waiting &&
        html`
          <${Badge} status="waiting">${approvals.value.length} waiting<//>
        `
      }
    </a>
  `;
  return html`
    <aside
      class="sidebar"
      ref=${element}
      onClick=${(event) => event.target.closest("a") && close()}
      onKeyDown=${(event) => event.key === "Escape" && close()}
    >
      <div class="brand">
        <img src="static/logo.svg" alt="" />
        <strong class="grow">${agencyName()}</strong>
        <${ThemeButton} />
      </div>
      ${
        views.length > 1 &&
        html`
          <nav aria-label="Views">${views.map(tab)}</nav>
        `
      }
      ${
        about.value &&
        html`
          <${ThreadList} shown=${view === "chat" && current.value.id.value} />
        `
      }
    </aside>
  `;
}
