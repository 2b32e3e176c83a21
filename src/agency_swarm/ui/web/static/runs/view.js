// For operators: what waits for them, what has been spent, and every run.
import { html, signal } from "../vendor/view.js";
import { Activity } from "../vendor/icons.js";
import { Approval } from "../approval.js";
import { Avatar, Badge, Failure, Notice, Placeholder } from "../controls.js";
import { count, dollars, duration, when } from "../format.js";
import { Header } from "../header.js";
import { useJson } from "../loading.js";
import { about, approvals, go, link } from "../session.js";
import { RunView } from "./run.js";
import { Spending } from "./spending.js";

const PAGE = 25;
const STATUSES = ["running", "queued", "waiting", "completed", "failed", "cancelled"];

const filter = signal({ status: "", offset: 0 });

export const RunsView = ({ id }) =>
  id
    ? html`
        <${RunView} key=${id} id=${id} />
      `
    : html`
        <${Overview} />
      `;

function Overview() {
  const { status, offset } = filter.value;
  const query = `limit=${PAGE + 1}&offset=${offset}${status && `&status=${status}`}`;
  const { data, error, reload } = useJson(`runs?${query}`, 3);
  let body = null;
  if (!data && error)
    body = html`
      <${Failure} title="The runs did not load" error=${error} retry=${reload} />
    `;
  else if (data?.runs.length === 0 && !status && !offset) {
    body = html`
      <${Placeholder} icon=${Activity} title="No runs yet">
        <p>Each message starts a run. Its steps, tokens and cost will be shown here.</p>
      <//>
    `;
  } else if (data) {
    body = html`
      <div class="page" tabindex="-1">
        ${
          error &&
          html`
            <${Notice}>${error.message}<//>
          `
        }
        <${Waiting} onDecided=${reload} />
        <${Spending} />
        <${RunList} runs=${data.runs} />
      </div>
    `;
  }
  return html`
    <${Header} title="Runs" />
    ${body}
  `;
}

function Waiting({ onDecided }) {
  const card = (call) => {
    const label = call.user && call.user !== about.value?.user ? `For ${call.user}` : "View run";
    const aside = html`
      <a class="muted" href=${link("runs", call.run_id)}>${label}</a>
    `;
    return html`
      <${Approval}
        key=${call.run_id + call.call_id}
        runId=${call.run_id}
        call=${call}
        aside=${aside}
        onDecided=${onDecided}
      />
    `;
  };
  return (
    approvals.value.length > 0 &&
    html`
      <section>
        <h2>Waiting for approval</h2>
        <div class="pair">${approvals.value.map(card)}</div>
      </section>
    `
  );
}

function RunList({ runs }) {
  const { status, offset } = filter.value;
  const turn = (pages) => () => (filter.value = { status, offset: offset + pages * PAGE });
  const row = (run) => html`
    <tr key=${run.run_id} onClick=${() => go("runs", run.run_id)}>
      <td class="message"><a href=${link("runs", run.run_id)}>${run.message || "No text"}</a></td>
      <td><${Badge} status=${run.status} /></td>
      <td class="optional">
        <span class="row">
          <${Avatar} name=${run.agent} />
          <span class="grow">${run.agent}</span>
        </span>
      </td>
      <td class="optional muted">${run.user}</td>
      <td class="optional muted">${when(run.created_at)}</td>
      <td class="optional number">${duration(run.seconds)}</td>
      <td class="optional number">${count(run.usage.total_tokens)}</td>
      <td class="number">${dollars(run.usage.total_cost)}</td>
    </tr>
  `;
  return html`
    <section>
      <div class="row">
        <h2 class="grow">All runs</h2>
        <select
          aria-label="Status"
          value=${status}
          onChange=${(event) => (filter.value = { status: event.target.value, offset: 0 })}
        >
          <option value="">Any status</option>
          ${STATUSES.map(
            (each) => html`
              <option value=${each}>${each[0].toUpperCase() + each.slice(1)}</option>
            `,
          )}
        </select>
      </div>
      <div class="card flush">
        <table class="runs">
          <thead>
            <tr>
              <th>Message</th>
              <th>Status</th>
              ${["Agent", "User", "Started"].map(
                (name) => html`
                  <th class="optional">${name}</th>
                `,
              )}
              ${["Time", "Tokens"].map(
                (name) => html`
                  <th class="optional number">${name}</th>
                `,
              )}
              <th class="number">Cost</th>
            </tr>
          </thead>
          <tbody>${runs.slice(0, PAGE).map(row)}</tbody>
        </table>
        ${
          runs.length === 0 &&
          html`
            <p class="muted none">No run matches.</p>
          `
        }
      </div>
      ${
        (offset > 0 || runs.length > PAGE) &&
        html`
          <div class="row">
            <span class="grow" />
            <button class="button" disabled=${offset === 0} onClick=${turn(-1)}>Newer</button>
            <button class="button" disabled=${runs.length <= PAGE} onClick=${turn(1)}>Older</button>
          </div>
        `
      }
    </section>
  `;
}
