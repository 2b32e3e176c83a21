// A call that waits for a decision. Only an operator gets the buttons.
import { html, useSignal } from "./vendor/view.js";
import { ShieldAlert } from "./vendor/icons.js";
import { path, request } from "./api.js";
import { Icon, Notice } from "./controls.js";
import { fieldsOf, unmasked } from "./format.js";
import { isOperator, refreshApprovals } from "./session.js";

export function Approval({ runId, call, aside, onDecided }) {
  const reason = useSignal("");
  const state = useSignal({});
  const decide = async (verdict) => {
    state.value = { busy: true };
    const body = { [verdict]: [call.call_id], rejection_message: reason.value.trim() || null };
    try {
      await request(path`approvals/${runId}`, { body });
      onDecided?.();
    } catch (error) {
      state.value = { error };
    }
    refreshApprovals();
  };
  const { busy, error } = state.value;
  const fields = fieldsOf(call.arguments);
  return html`
    <section class="approval" aria-label="Approval of ${call.tool}">
      <div class="row">
        <${Icon} of=${ShieldAlert} />
        <p class="grow">
          <strong>${call.agent}</strong>
          ${" wants to run "}
          <code>${call.tool}</code>
        </p>
        ${aside}
      </div>
      ${
        fields.length > 0 &&
        html`
          <dl>
            ${fields.map(
              ([name, text]) => html`
                <dt>${unmasked(name)}</dt>
                <dd>${unmasked(text)}</dd>
              `,
            )}
          </dl>
        `
      }
      ${
        error &&
        html`
          <${Notice}>${error.message}<//>
        `
      }
      ${
        isOperator()
          ? html`
              <fieldset class="row" disabled=${busy}>
                <input
                  class="grow"
                  placeholder="Reason, if you reject"
                  aria-label="Reason, if you reject"
                  onInput=${(event) => (reason.value = event.target.value)}
                />
                <button class="button" onClick=${() => decide("reject")}>Reject</button>
                <button class="button primary" onClick=${() => decide("approve")}>Approve</button>
              </fieldset>
            `
          : html`
              <p class="muted">
                A member of staff has to approve this. The chat goes on when they decide.
              </p>
            `
      }
    </section>
  `;
}
