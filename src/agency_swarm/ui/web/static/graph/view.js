// The graph, lit by the last turn of the open chat.
import { html, signal } from "../vendor/view.js";
import { current } from "../chat/conversation.js";
import { Choice, Failure } from "../controls.js";
import { Header } from "../header.js";
import { useJson } from "../loading.js";
import { activityOf } from "./activity.js";
import { Canvas } from "./canvas.js";

const detail = signal("agents");

export const GraphView = () => html`
  <${Header} title="Graph">
    <${Choice}
      label="What to draw"
      options=${{ agents: "Agents", tools: "With tools" }}
      chosen=${detail}
    />
  <//>
  <${LiveGraph} tools=${detail.value === "tools"} />
`;

export function LiveGraph({ tools = false, cramped }) {
  const { data, error, reload } = useJson(`graph?include_tools=${tools}`);
  if (error)
    return html`
      <${Failure} title="The graph did not load" error=${error} retry=${reload} />
    `;
  return (
    data &&
    html`
      <${Canvas}
        graph=${data}
        cramped=${cramped}
        lit=${activityOf(current.value.last, data.edges)}
      />
    `
  );
}
