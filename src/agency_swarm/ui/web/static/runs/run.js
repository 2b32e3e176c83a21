// One run, as a timeline of its steps.
import { html, useMemo, useSignal } from "../vendor/view.js";
import { ArrowLeft } from "../vendor/icons.js";
import { path } from "../api.js";
import { Approval } from "../approval.js";
import {
  Avatar,
  Badge,
  Disclosure,
  Excerpt,
  Failure,
  Icon,
  Notice,
  StepStatus,
} from "../controls.js";
import { count, dollars, duration, when } from "../format.js";
import { Header } from "../header.js";
import { useJson } from "../loading.js";
import { about, link } from "../session.js";
import { Figures } from "./figures.js";
import { rowsOf } from "./steps.js";

export function RunView({ id }) {
  const settled = useSignal(false);
  const { data: run, error, reload } = useJson(path`runs/${id}`, settled.value ? 0 : 2);
  settled.value =
    error?.status === 404 || ["completed", "failed", "cancelled"].includes(run?.status);
  const back = html`
    <a class="icon-button" href=${link("runs")} aria-label="All runs">
      <${Icon} of=${ArrowLeft} />
    </a>
  `;
  const own = run?.thread_id && run.user === about.value?.user;
  return html`
    <${Header} title=${run?.message || "Run"} before=${back}>
      ${
        own &&
        html`
          <a class="button" href=${link("chat", run.thread_id)}>Open chat</a>
        `
      }
    <//>
    ${
      run
        ? html`
            <${Run} run=${run} reload=${reload} />
          `
        : error &&
          html`
            <${Failure} title="The run did not load" error=${error} retry=${reload} />
          `
    }
  `;
}

function Run({ run, reload }) {
  const { usage } = run;
  const figures = {
    Time: duration(run.seconds),
    Cost: dollars(usage.total_cost),
    "Input tokens": count(usage.input_tokens),
    "Output tokens": count(usage.output_tokens),
  };
  return html`
    <div class="page" tabindex="-1">
      <section>
        <p class="row wraps muted">
          <${Badge} status=${run.status} />
          <span>${[when(run.created_at), run.user].filter(Boolean).join(" · ")}</span>
          <span class="grow" />
          <code>${run.run_id}</code>
        </p>
        <${Figures} of=${figures} />
        ${
          run.error &&
          html`
            <${Notice}><pre>${run.error}</pre><//>
          `
        }
        ${run.approvals.map(
          (call) => html`
            <${Approval} key=${call.call_id} runId=${run.run_id} call=${call} onDecided=${reload} />
          `,
        )}
      </section>
      <section>
        <h2>Timeline</h2>
        <${Timeline} run=${run} />
      </section>
    </div>
  `;
}

const usageLine = (usage) =>
  `${usage.input_tokens} tokens in (${usage.cached_tokens} cached), ` +
  `${usage.output_tokens} out, ${dollars(usage.total_cost)}`;

function Timeline({ run }) {
  const rows = useMemo(() => rowsOf(run), [run]);
  const whole = rows.reduce((most, row) => Math.max(most, row.start + row.seconds), 0) || 1;
  const share = (seconds) => `${(100 * seconds) / whole}%`;
  const line = (row) => {
    const summary = html`
      <span class="what" style=${{ "--depth": row.depth }}>
        ${
          row.kind === "input"
            ? html`
                <${Avatar} name=${row.name} />
              `
            : html`
                <i class="dot" />
              `
        }
        <strong>${row.name}</strong>
        <span class="grow muted">${row.note}</span>
        <${StepStatus} status=${row.status} />
      </span>
      <span class="track">
        <i style=${{ left: share(row.start), width: share(row.seconds) }} />
      </span>
      <span class="number">${row.seconds > 0 && duration(row.seconds)}</span>
      <span class="number optional">${row.usage && count(row.usage.total_tokens)}</span>
      <span class="number optional">${row.usage && dollars(row.usage.total_cost)}</span>
    `;
    const body = () =>
      Object.entries({
        Error: row.error,
        ...row.texts,
        Usage: row.usage && usageLine(row.usage),
        Began: `${duration(row.start)} into the run`,
      })
        .filter(([, text]) => text)
        .map(
          ([label, text]) => html`
            <${Excerpt} label=${label} text=${text} />
          `,
        );
    return html`
      <${Disclosure}
        key=${row.key}
        kind="${row.kind} ${row.error ? "wrong" : ""}"
        summary=${summary}
        body=${body}
      />
    `;
  };
  return html`
    <div class="timeline card flush">
      <div class="summary heading">
        <span />
        <span>Step</span>
        <span class="track">
          <span>0</span>
          <span>${duration(whole)}</span>
        </span>
        <span class="number">Time</span>
        <span class="number optional">Tokens</span>
        <span class="number optional">Cost</span>
      </div>
      ${rows.map(line)}
      ${
        rows.length === 0 &&
        html`
          <p class="muted none">No step has been taken yet.</p>
        `
      }
    </div>
  `;
}
