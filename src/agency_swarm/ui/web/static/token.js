// The server's token, which is kept until the tab is closed.
import { html, signal } from "./vendor/view.js";
import { KeyRound } from "./vendor/icons.js";
import { Notice, Placeholder } from "./controls.js";

export const token = signal(sessionStorage.getItem("token") ?? "");

export function TokenForm({ onGiven }) {
  const submit = (event) => {
    event.preventDefault();
    token.value = event.target.elements.token.value.trim();
    sessionStorage.setItem("token", token.value);
    onGiven();
  };
  return html`
    <${Placeholder} icon=${KeyRound} title="Enter the access token">
      <p>It is the value of APP_TOKEN on the server.</p>
      <form class="row" onSubmit=${submit}>
        <input
          name="token"
          type="password"
          aria-label="Access token"
          pattern="[ -~]+"
          required
          autofocus
        />
        <button class="button primary">Continue</button>
      </form>
      ${
        token.value &&
        html`
          <${Notice}>That token was not accepted.<//>
        `
      }
    <//>
  `;
}
