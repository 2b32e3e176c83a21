// Cost or tokens, by day and by agent.
import { html, signal } from "../vendor/view.js";
import { Avatar, Choice, Notice } from "../controls.js";
import { count, dollars } from "../format.js";
import { useJson } from "../loading.js";
import { Figures } from "./figures.js";

const DAY = 86_400_000;
const MOST_AGENTS = 6;
const MEASURES = {
  known_cost: { name: "Cost", format: dollars },
  total_tokens: { name: "Tokens", format: count },
};
const date = new Intl.DateTimeFormat([], { month: "short", day: "numeric", timeZone: "UTC" });

const period = signal("30");
const measure = signal("known_cost");

const sum = (rows, field) => rows.reduce((total, row) => total + (row[field] ?? 0), 0);

export function Spending() {
  const length = Number(period.value);
  const days = Array.from({ length }, (_, index) =>
    new Date(Date.now() - (length - 1 - index) * DAY).toISOString().slice(0, 10),
  );
  const [byDay, byAgent] = ["day", "agent"].map((by) =>
    useJson(`usage?by=${by}&since=${days[0]}T00:00:00Z`, 15),
  );
  const [rows, agents] = [byDay, byAgent].map(({ data }) => data?.rows ?? []);
  const error = byDay.error ?? byAgent.error;
  const unpricedCount = sum(agents, "unpriced_request_count");
  const unpricedAgents = agents.filter((row) => row.unpriced_request_count).map((row) => row.key);
  const { name } = MEASURES[measure.value];
  const figures = {
    [unpricedCount ? "Known cost" : "Cost"]: dollars(sum(agents, "known_cost")),
    "Model calls": count(sum(rows, "request_count")),
    "Input tokens": count(sum(rows, "input_tokens")),
    "Output tokens": count(sum(rows, "output_tokens")),
  };
  return html`
    <section>
      <div class="row wraps">
        <h2 class="grow">Usage</h2>
        <${Choice}
          label="Measure"
          options=${{ known_cost: "Cost", total_tokens: "Tokens" }}
          chosen=${measure}
        />
        <${Choice}
          label="Period"
          options=${{ 7: "7 days", 30: "30 days", 90: "90 days" }}
          chosen=${period}
        />
      </div>
      ${
        error &&
        html`
          <${Notice}>${error.message}<//>
        `
      }
      <${Figures} of=${figures} />
      <div class="pair">
        <figure class="card">
          <figcaption>
            ${name} by day
            <span class="muted">UTC</span>
          </figcaption>
          <${Columns} days=${days} rows=${rows} />
        </figure>
        <figure class="card">
          <figcaption>${name} by agent</figcaption>
          <${Bars} rows=${agents} />
        </figure>
      </div>
      ${
        unpricedCount > 0 &&
        html`
          <p class="muted">
            ${`Model calls with no known price: ${unpricedCount} (${unpricedAgents.join(", ")}). `}
            Costs leave them out, and tokens include them.
          </p>
        `
      }
    </section>
  `;
}

/** Returns a round number that is at least `value`, and whose half is round too. */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value);
}

function Columns({ days, rows }) {
  const { format } = MEASURES[measure.value];
  const values = new Map(rows.map((row) => [row.key, row[measure.value]]));
  const top = ceiling(Math.max(0, ...values.values()) || 1);
  const column = (day) => {
    const value = values.has(day) ? values.get(day) : 0;
    const label = `${date.format(new Date(day))}: ${format(value)}`;
    return html`
      <li title=${label} aria-label=${label}>
        <i style=${{ height: `${(100 * value) / top}%` }} />
      </li>
    `;
  };
  return html`
    <div class="columns">
      <div class="scale">
        ${[top, top / 2, 0].map(
          (value) => html`
            <span>${format(value)}</span>
          `,
        )}
      </div>
      <ol>
        ${days.map(column)}
      </ol>
      <div class="dates">
        ${[0, days.length >> 1, -1].map(
          (at) => html`
            <span>${date.format(new Date(days.at(at)))}</span>
          `,
        )}
      </div>
    </div>
  `;
}

function Bars({ rows }) {
  const [field, { format }] = [measure.value, MEASURES[measure.value]];
  const sorted = rows.toSorted((a, b) => b[field] - a[field]);
  const rest = sorted.length > MOST_AGENTS ? sorted.splice(MOST_AGENTS - 1) : [];
  if (rest.length) sorted.push({ key: `${rest.length} others`, [field]: sum(rest, field) });
  const top = Math.max(...sorted.map((row) => row[field])) || 1;
  const bar = (row) => html`
    <li>
      <span class="row">
        <${Avatar} name=${row.key} />
        <span class="grow">${row.key}</span>
      </span>
      <span><i style=${{ width: `${(100 * row[field]) / top}%` }} /></span>
      <span class="number">${format(row[field])}</span>
    </li>
  `;
  return rows.length
    ? html`
        <ol class="bars">
          ${sorted.map(bar)}
        </ol>
      `
    : html`
        <p class="muted none">No model was called in this period.</p>
      `;
}
