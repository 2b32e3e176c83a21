// The picture of an agency. It needs no server, so that `visualize` can write it to a file.
import { html, useMemo, useSignal } from "../vendor/view.js";
import { Maximize, Minus, Plus, Wrench, X } from "../vendor/icons.js";
import { Avatar, Badge, Excerpt, Icon, IconButton, Spinner } from "../controls.js";
import { boundsOf, boxesOf, curve } from "./geometry.js";
import { useViewport } from "./viewport.js";

const UNLIT = { agents: new Map(), edges: new Map() };
const KINDS = { "can send messages to": "message", "can hand off to": "handoff" };
const LEGEND = { message: "Sends messages", handoff: "Hands off", step: "Passes work on" };
const STATES = ["idle", "done", "active", "waiting"];

function drawingOf({ nodes, edges }, narrow) {
  const boxes = boxesOf(nodes, narrow);
  const all = [...boxes.values()];
  const lines = edges.map((edge) => ({
    ...edge,
    kind: edge.type === "owns" ? "owns" : (KINDS[edge.data.label] ?? "step"),
    path: curve(boxes.get(edge.source), boxes.get(edge.target), all),
  }));
  return { boxes, lines, bounds: boundsOf(all) };
}

export function Canvas({ graph, lit = UNLIT, cramped = innerWidth < 600 }) {
  const narrow = cramped && graph.nodes.every((node) => node.type === "agent");
  const { boxes, lines, bounds } = useMemo(() => drawingOf(graph, narrow), [graph, narrow]);
  const { frame, handlers, zoom, fit } = useViewport(bounds);
  const chosen = useSignal(null);
  const shown = graph.nodes.find((node) => node.id === chosen.value);

  const stateOf = ({ id, source, target }) =>
    lit.edges.get(id) ?? ([source, target].includes(chosen.value) ? "done" : "idle");
  // Edges share their first stretch, so those that are lit are drawn last.
  const order = (a, b) => STATES.indexOf(stateOf(a)) - STATES.indexOf(stateOf(b));
  const line = (edge) => {
    const [{ id, kind, path }, state] = [edge, stateOf(edge)];
    const arrow = kind === "owns" ? null : `url(#arrow-${state})`;
    return html`
      <path
        class="edge ${kind}"
        data-edge=${id}
        data-state=${state}
        d=${path}
        marker-end=${arrow}
      />
    `;
  };
  const node = ({ id, type, data }) => {
    const { left, top, width, height } = boxes.get(id);
    const state = lit.agents.get(id);
    return html`
      <button
        class="node ${type}"
        style=${{ left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${height}px` }}
        title=${data.label}
        data-state=${state}
        aria-pressed=${id === chosen.value}
        onClick=${() => (chosen.value = id === chosen.value ? null : id)}
      >
        ${
          type === "tool"
            ? html`
                <${Icon} of=${Wrench} />
                <code class="grow">${data.label}</code>
              `
            : html`
                <${AgentCard} data=${data} state=${state} />
              `
        }
      </button>
    `;
  };
  const marker = (state) => html`
    <marker
      id="arrow-${state}"
      data-state=${state}
      viewBox="0 0 10 10"
      refX="5"
      refY="5"
      markerWidth="9"
      markerHeight="9"
      markerUnits="userSpaceOnUse"
      orient="auto"
    >
      <path d="M0,0 L10,5 L0,10 z" />
    </marker>
  `;
  const kinds = Object.keys(LEGEND).filter((kind) => lines.some((each) => each.kind === kind));

  return html`
    <div class="graph" onKeyDown=${(event) => event.key === "Escape" && (chosen.value = null)}>
      <div
        class="frame"
        ref=${frame}
        tabindex="0"
        role="group"
        aria-label="Graph. Arrow keys move it, and plus and minus zoom."
        ...${handlers}
      >
        <div class="plane" data-narrow=${narrow}>
          <svg aria-hidden="true">
            <defs>${STATES.map(marker)}</defs>
            ${lines.toSorted(order).map(line)}
          </svg>
          ${graph.nodes.map(node)}
        </div>
      </div>
      <ul class="legend">
        ${kinds.map(
          (kind) => html`
            <li>
              <svg><path class="edge ${kind}" d="M0,4 h24" /></svg>
              ${LEGEND[kind]}
            </li>
          `,
        )}
      </ul>
      <div class="zoom">
        <${IconButton} icon=${Plus} label="Zoom in" onClick=${() => zoom(1.25)} />
        <${IconButton} icon=${Minus} label="Zoom out" onClick=${() => zoom(0.8)} />
        <${IconButton} icon=${Maximize} label="Fit to the screen" onClick=${fit} />
      </div>
      ${
        shown &&
        html`
          <${Details} data=${shown.data} close=${() => (chosen.value = null)} />
        `
      }
    </div>
  `;
}

function AgentCard({ data, state }) {
  const tools = data.toolCount > 0 && `${data.toolCount} ${data.toolCount > 1 ? "tools" : "tool"}`;
  return html`
    <${Avatar} name=${data.label} />
    <span class="grow">
      <strong>${data.label}</strong>
      <small>${[data.structure ?? data.model, tools].filter(Boolean).join(" · ")}</small>
    </span>
    ${
      state === "active" &&
      html`
        <${Spinner} />
      `
    }
    <span class="tags">
      ${
        data.isEntryPoint &&
        html`
          <${Badge} status="start">Entry<//>
        `
      }
      ${
        state === "waiting" &&
        html`
          <${Badge} status="waiting" />
        `
      }
    </span>
  `;
}

const Details = ({ data, close }) => html`
  <section class="details" aria-label="Details">
    <div class="row">
      <h2 class="grow">${data.label}</h2>
      <${IconButton} icon=${X} label="Close" onClick=${close} />
    </div>
    <p class="muted">${data.structure ?? data.model ?? data.type}</p>
    ${
      data.description &&
      html`
        <p>${data.description}</p>
      `
    }
    ${
      data.tools?.length > 0 &&
      html`
        <div class="excerpt">
          <h3>Tools</h3>
          ${data.tools.map(
            (tool) => html`
              <p>
                <code>${tool.name}</code>
                <span class="muted">${` ${tool.description}`}</span>
              </p>
            `,
          )}
        </div>
      `
    }
    ${
      data.instructions &&
      html`
        <${Excerpt} label="Instructions" text=${data.instructions} />
      `
    }
  </section>
`;
