import { html } from "../vendor/view.js";

/** A row of headline numbers, from an object of label to text. */
export const Figures = ({ of }) => html`
  <dl class="figures card flush">
    ${Object.entries(of).map(
      ([label, text]) => html`
        <div>
          <dt>${label}</dt>
          <dd>${text}</dd>
        </div>
      `,
    )}
  </dl>
`;
