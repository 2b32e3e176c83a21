// What the agents said and did in a turn. Delegates and calls fold away.
import { html } from "../vendor/view.js";
import { ArrowRightLeft, ListChecks, Wrench } from "../vendor/icons.js";
import { Avatar, Badge, Disclosure, Excerpt, Icon, Spinner, StepStatus } from "../controls.js";
import { argumentsLine, oneLine, parsed, pretty } from "../format.js";
import { Markdown } from "./markdown.js";

export const Speaker = ({ name }) => html`
  <div class="speaker">
    <${Avatar} name=${name} />
    <strong>${name}</strong>
  </div>
`;

/** `named` is the agent whose name stands above these parts already. */
export function Parts({ work, turn, named }) {
  const parts = work.parts.value;
  const agentOf = (part) => (part.kind === "work" ? work.agents.value[0] : part.agent);
  return parts.map((part, index) => {
    const before = index ? agentOf(parts[index - 1]) : named;
    const next = parts[index + 1] ? agentOf(parts[index + 1]) : work.agent;
    return html`
      ${
        agentOf(part) !== before &&
        html`
          <${Speaker} name=${agentOf(part)} />
        `
      }
      <${VIEWS[part.kind]} part=${part} turn=${turn} handsTo=${next !== agentOf(part) && next} />
    `;
  });
}

function Progress({ turn, busy, waits }) {
  if (!busy) return null;
  if (turn.underWay)
    return html`
      <${Spinner} />
    `;
  return (
    turn.status === "waiting" &&
    waits &&
    html`
      <${Badge} status="waiting" />
    `
  );
}

function Call({ part, turn, handsTo }) {
  const [input, output] = [part.input.value, part.output.value];
  if (part.work.value)
    return html`
      <${Delegate} part=${part.work.value} turn=${turn} call=${part} />
    `;
  if (handsTo && part.tool.startsWith("transfer_to_")) {
    return html`
      <p class="handoff">
        <${Icon} of=${ArrowRightLeft} />
        Handed over to ${handsTo}
      </p>
    `;
  }
  const waits = turn.run.value?.approvals?.some((each) => each.call_id === part.id);
  const summary = html`
    <${Icon} of=${Wrench} />
    <code>${part.tool}</code>
    <span class="grow muted">${argumentsLine(input)}</span>
    <${StepStatus} status=${part.status.value} />
    <${Progress} turn=${turn} busy=${output === undefined} waits=${waits} />
  `;
  const body = () => html`
    <${Excerpt} label="Arguments" text=${pretty(input) || "Not shown"} />
    ${
      output !== undefined &&
      html`
        <${Excerpt} label="Result" text=${pretty(output) || "Not shown"} />
      `
    }
  `;
  return html`
    <${Disclosure} kind="step" summary=${summary} body=${body} />
  `;
}

function Delegate({ part, turn, call }) {
  const name = part.agents.value[0];
  const { message } = parsed(call?.input.value) ?? {};
  const asked = typeof message === "string" && message;
  const busy = call ? call.output.value === undefined : part.busy;
  const said = part.parts.value.at(-1);
  const answer = said?.kind === "text" && !said.open.value && said.text.value;
  const failed = part.failed.value && turn.status !== "cancelled";
  const status = call?.status.value ?? (failed ? "failed" : "succeeded");
  const summary = html`
    <${Avatar} name=${name} />
    <strong>${name}</strong>
    <span class="grow muted">${oneLine(asked || answer || "")}</span>
    <${StepStatus} status=${status} />
    <${Progress} turn=${turn} busy=${busy} waits />
  `;
  const body = () => html`
    ${
      asked &&
      html`
        <blockquote>${asked}</blockquote>
      `
    }
    <${Parts} work=${part} turn=${turn} named=${name} />
    ${
      !busy &&
      !answer &&
      html`
        <p class="muted">${pretty(call?.output.value) || "No answer to show."}</p>
      `
    }
  `;
  const open = busy && (turn.underWay || turn.status === "waiting") && Boolean(asked || said);
  return html`
    <${Disclosure} kind="step delegate" summary=${summary} body=${body} open=${open} />
  `;
}

function Plan({ part, turn }) {
  const steps = part.steps.value;
  const done = steps.filter((step) => step.status === "completed").length;
  const summary = html`
    <${Icon} of=${ListChecks} />
    <strong>Plan</strong>
    <span class="grow muted">${done} of ${steps.length} steps done</span>
  `;
  const line = (step) => html`
    <p class="row">
      <span class="grow">${step.description}</span>
      <${Badge} status=${step.status} />
    </p>
  `;
  return html`
    <${Disclosure}
      kind="step"
      summary=${summary}
      body=${() => steps.map(line)}
      open=${turn.underWay}
    />
  `;
}

const Text = ({ part }) => html`
  <${Markdown} text=${part.text} />
  <${StepStatus} status=${part.status.value} />
`;

const VIEWS = { text: Text, call: Call, work: Delegate, plan: Plan };
