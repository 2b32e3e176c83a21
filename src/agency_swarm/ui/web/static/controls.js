// Small parts that every view uses.
import { h, html, useSignal } from "./vendor/view.js";
import { ChevronRight, CircleAlert } from "./vendor/icons.js";

const LONGEST_EXCERPT = 100_000;

export const Icon = ({ of }) => html`
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
    ${of.map(([tag, attributes]) => h(tag, attributes))}
  </svg>
`;

export const IconButton = ({ icon, label, kind = "", ...rest }) => html`
  <button type="button" class="icon-button ${kind}" aria-label=${label} title=${label} ...${rest}>
    <${Icon} of=${icon} />
  </button>
`;

export function Avatar({ name }) {
  const letters = [...name];
  const hue = letters.reduce((sum, letter) => (sum * 137 + letter.codePointAt(0)) % 360, 0);
  return html`
    <span class="avatar" style=${{ "--hue": hue }} aria-hidden="true">${letters[0]}</span>
  `;
}

export const Spinner = () => html`
  <span class="spinner" role="img" aria-label="Working" />
`;

export const Badge = ({ status, children }) => html`
  <span class="badge ${status}">${children ?? status}</span>
`;

const STEP_STATUS_LABELS = { unknown: "Outcome unknown" };

/** Shows nothing for a step that succeeded or has not ended. */
export const StepStatus = ({ status = "succeeded" }) =>
  status !== "succeeded" &&
  html`
    <${Badge} status=${status}>${STEP_STATUS_LABELS[status] ?? status}<//>
  `;

export const Notice = ({ children }) => html`
  <div class="notice" role="alert">
    <${Icon} of=${CircleAlert} />
    <div>${children}</div>
  </div>
`;

/** Takes the place of a view that has nothing to show. */
export const Placeholder = ({ icon = CircleAlert, title, children }) => html`
  <div class="placeholder">
    <span class="emblem"><${Icon} of=${icon} /></span>
    <h2>${title}</h2>
    ${children}
  </div>
`;

export const Failure = ({ title, error, retry }) => html`
  <${Placeholder} title=${title}>
    <p role="alert">${error.message}</p>
    ${
      retry &&
      html`
        <button class="button" onClick=${retry}>Try again</button>
      `
    }
  <//>
`;

/** Follows `open` until the reader chooses. `body` is called only while it is open. */
export function Disclosure({ kind, summary, body, open = false }) {
  const chosen = useSignal(null);
  const shown = chosen.value ?? open;
  return html`
    <div class="disclosure ${kind}">
      <button class="summary" aria-expanded=${shown} onClick=${() => (chosen.value = !shown)}>
        <span class="chevron"><${Icon} of=${ChevronRight} /></span>
        ${summary}
      </button>
      ${
        shown &&
        html`
          <div class="body">${body()}</div>
        `
      }
    </div>
  `;
}

export const Excerpt = ({ label, text }) => html`
  <div class="excerpt">
    <h3>${label}</h3>
    <pre tabindex="0">${text.slice(0, LONGEST_EXCERPT)}</pre>
    ${
      text.length > LONGEST_EXCERPT &&
      html`
        <p class="muted">${text.length - LONGEST_EXCERPT} more characters are not shown.</p>
      `
    }
  </div>
`;

export const Choice = ({ label, options, chosen }) => html`
  <div class="choice" role="group" aria-label=${label}>
    ${Object.entries(options).map(
      ([value, text]) => html`
        <button aria-pressed=${chosen.value === value} onClick=${() => (chosen.value = value)}>
          ${text}
        </button>
      `,
    )}
  </div>
`;
