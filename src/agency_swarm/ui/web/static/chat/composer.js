// Where the user writes, attaches files, and stops a run.
import { html, useLayoutEffect, useRef, useSignal } from "../vendor/view.js";
import { ArrowUp, FileText, Image, Paperclip, Square, X } from "../vendor/icons.js";
import { Icon, IconButton, Notice } from "../controls.js";
import { about } from "../session.js";

// As base64, this much fits the server's default limit for a request.
const MOST_MEGABYTES = 20;

const isImage = (file) => /^image\/(png|jpeg|gif|webp)$/.test(file.type);

const partOf = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Attach it again.`));
    reader.onload = () => {
      const source = {
        type: "data",
        mimeType: file.type || "text/plain",
        value: reader.result.split(",")[1] ?? "",
      };
      resolve({
        type: isImage(file) ? "image" : "document",
        source,
        metadata: { filename: file.name },
      });
    };
    reader.readAsDataURL(file);
  });

/** Sends `text` with the draft's files. If that fails, both are put back. */
export async function submit(chat, text) {
  const { draft } = chat;
  const files = draft.files.value;
  if (chat.last?.underWay || !(text.trim() || files.length)) return;
  if (text === draft.text.value) draft.text.value = "";
  [draft.files.value, draft.error.value] = [[], null];
  try {
    const content = [{ type: "text", text }, ...(await Promise.all(files.map(partOf)))];
    await chat.send(
      { text, attachments: files.map((file) => file.name) },
      content,
      draft.recipient.value,
    );
  } catch (error) {
    draft.text.value = [text, draft.text.value].filter(Boolean).join("\n\n");
    [draft.files.value, draft.error.value] = [[...files, ...draft.files.value], error];
  }
}

export function Composer({ chat }) {
  const { text, files, recipient, error } = chat.draft;
  const [field, picker] = [useRef(), useRef()];
  const dragging = useSignal(false);
  const { agents } = about.value;
  const busy = chat.last?.underWay;
  const addressee = agents.find((each) => each.name === recipient.value) ?? agents[0];

  useLayoutEffect(() => {
    if (matchMedia("(pointer: fine)").matches) field.current.focus();
  }, [chat]);
  useLayoutEffect(() => {
    field.current.style.height = "auto";
    field.current.style.height = `${field.current.scrollHeight}px`;
  }, [text.value]);

  const attach = (added) => {
    const all = [...files.value, ...added];
    const tooLarge = all.reduce((sum, file) => sum + file.size, 0) > MOST_MEGABYTES * 2 ** 20;
    error.value = tooLarge
      ? new Error(`A message's files can add up to ${MOST_MEGABYTES} MB. Attach smaller ones.`)
      : null;
    if (!tooLarge) files.value = all;
  };
  const stop = () => chat.stop().catch((failure) => (error.value = failure));
  const send = () => (submit(chat, text.value), field.current.focus());
  const onKeyDown = (event) => {
    if (event.key === "Escape" && busy) stop();
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send();
  };
  const drag = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    dragging.value = event.type === "dragover";
    if (event.type === "drop") attach(event.dataTransfer.files);
  };
  // Text that is copied from an office program comes with a picture of itself.
  const paste = ({ clipboardData }) => {
    if (!clipboardData.types.includes("text/plain")) attach(clipboardData.files);
  };
  const chip = (file) => html`
    <span class="chip">
      <${Icon} of=${isImage(file) ? Image : FileText} />
      <span class="grow">${file.name}</span>
      <${IconButton}
        icon=${X}
        label="Remove ${file.name}"
        onClick=${() => (files.value = files.value.filter((each) => each !== file))}
      />
    </span>
  `;

  return html`
    <div class="compose column">
      ${
        chat.offline.value &&
        html`
          <${Notice}>
            The connection is lost. The run goes on, and this page is trying to reach it.
          <//>
        `
      }
      ${
        error.value &&
        html`
          <${Notice}>${error.value.message}<//>
        `
      }
      ${
        chat.last &&
        !busy &&
        addressee?.quick_replies.length > 0 &&
        html`
          <div class="chips">
            ${addressee.quick_replies.map(
              (reply) => html`
                <button class="chip" onClick=${() => submit(chat, reply)}>${reply}</button>
              `,
            )}
          </div>
        `
      }
      <div
        class="composer"
        data-dragging=${dragging.value}
        onDragOver=${drag}
        onDragLeave=${drag}
        onDrop=${drag}
      >
        ${
          files.value.length > 0 &&
          html`
            <div class="chips">${files.value.map(chip)}</div>
          `
        }
        <textarea
          ref=${field}
          rows="1"
          aria-label="Message"
          placeholder="Message ${addressee?.name ?? ""}"
          value=${text.value}
          onInput=${(event) => (text.value = event.target.value)}
          onKeyDown=${onKeyDown}
          onPaste=${paste}
        />
        <div class="row">
          <input
            type="file"
            ref=${picker}
            multiple
            hidden
            onChange=${({ target }) => (attach(target.files), (target.value = ""))}
          />
          <${IconButton}
            icon=${Paperclip}
            label="Attach images, PDFs or text files"
            onClick=${() => picker.current.click()}
          />
          ${
            agents.length > 1 &&
            html`
              <select
                aria-label="Recipient"
                value=${addressee.name}
                onChange=${(event) => (recipient.value = event.target.value)}
              >
                ${agents.map(
                  ({ name }) => html`
                    <option value=${name}>${name}</option>
                  `,
                )}
              </select>
            `
          }
          <span class="grow" />
          ${
            busy
              ? html`
                  <${IconButton} icon=${Square} label="Stop" kind="send stop" onClick=${stop} />
                `
              : html`
                  <${IconButton}
                    icon=${ArrowUp}
                    label="Send"
                    kind="send"
                    disabled=${!text.value.trim() && !files.value.length}
                    onClick=${send}
                  />
                `
          }
        </div>
      </div>
    </div>
  `;
}
