import { html, render } from "./vendor/view.js";
import { Failure } from "./controls.js";
import { agencyName, signIn } from "./session.js";
import { Shell } from "./shell.js";
import { TokenForm } from "./token.js";

async function start() {
  try {
    await signIn();
    document.title = agencyName();
    render(
      html`
        <${Shell} />
      `,
      document.body,
    );
  } catch (error) {
    const title = error.status ? "Sign in to use this page" : "No connection";
    const page = error.wantsToken
      ? html`
          <${TokenForm} onGiven=${start} />
        `
      : html`
          <${Failure} title=${title} error=${error} retry=${start} />
        `;
    render(page, document.body);
  }
}

start();
