// A model's Markdown. HTML in it is shown as text, and no image is fetched.
import { html, useLayoutEffect, useRef } from "../vendor/view.js";
import { Lexer, Marked, purifier } from "../vendor/markdown.js";

const INLINE_IMAGE = /^data:image\/(png|jpeg|gif|webp);/;
const LONGEST_HIGHLIGHTED = 20_000;
const MOST_MARKS = 1000;
const TAGS = `a blockquote br code del em h1 h2 h3 h4 h5 h6 hr img li ol p pre span strong
  table tbody td th thead tr ul`;
const ALLOWED = {
  ALLOWED_TAGS: TAGS.split(/\s+/),
  ALLOWED_ATTR: ["align", "alt", "class", "href", "src", "start"],
  RETURN_DOM_FRAGMENT: true,
};

const escaped = (text) => text.replace(/[&<>"]/g, (mark) => `&#${mark.charCodeAt(0)};`);

const marked = new Marked({
  breaks: true,
  tokenizer: { html() {}, tag() {} },
  renderer: {
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
    image: ({ href, text }) =>
      INLINE_IMAGE.test(href)
        ? `<img src="${escaped(href)}" alt="${escaped(text)}">`
        : `<a href="${escaped(href)}" class="remote">Image: ${escaped(text || href)}</a>`,
  },
});

/** Matching up a paragraph's marks takes quadratic time, so one with very many stays plain. */
class BoundedLexer extends Lexer {
  inlineTokens(text, tokens = []) {
    if (!(text.match(/[*_~[]/g)?.length > MOST_MARKS)) return super.inlineTokens(text, tokens);
    tokens.push({ type: "text", raw: text, text });
    return tokens;
  }
}

const sanitised = (markup) => purifier.sanitize(markup, ALLOWED);

function blockOf(token) {
  const block = document.createElement("div");
  block.append(sanitised(marked.parser([token])));
  for (const link of block.querySelectorAll("a[href]")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  block.querySelectorAll("pre > code").forEach(frame);
  return block;
}

function frame(code) {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const language = code.className.replace("language-", "");
  const copy = make("button", { textContent: "Copy", hidden: !navigator.clipboard });
  copy.onclick = async () => {
    await navigator.clipboard.writeText(code.textContent);
    copy.textContent = "Copied";
    setTimeout(() => (copy.textContent = "Copy"), 1500);
  };
  const [pre, figure, caption] = [code.parentNode, make("figure"), make("figcaption")];
  caption.append(language || "text", copy);
  pre.tabIndex = 0;
  pre.replaceWith(figure);
  figure.append(caption, pre);
  if (language && code.textContent.length <= LONGEST_HIGHLIGHTED) highlight(code, language);
}

async function highlight(code, language) {
  const { default: highlighter } = await import("../vendor/highlight.js");
  if (code.isConnected && highlighter.getLanguage(language)) {
    code.replaceChildren(sanitised(highlighter.highlight(code.textContent, { language }).value));
  }
}

/** Leaves the blocks that have not changed, so a long answer is cheap and keeps its selection. */
function paint(element, text) {
  const all = new BoundedLexer(marked.defaults).lex(text);
  const tokens = all.filter(({ type }) => type !== "space" && type !== "def");
  const links = JSON.stringify(all.links);
  const blocks = [...element.children];
  tokens.forEach((token, index) => {
    const source = token.raw + links;
    if (blocks[index]?.source === source) return;
    const block = Object.assign(blockOf(token), { source });
    if (blocks[index]) blocks[index].replaceWith(block);
    else element.append(block);
  });
  blocks.slice(tokens.length).forEach((block) => block.remove());
}

/** `text` is a signal, which is painted at most once a frame. */
export function Markdown({ text }) {
  const element = useRef();
  useLayoutEffect(() => {
    let frame;
    const update = () => {
      frame = null;
      try {
        paint(element.current, text.peek());
      } catch {
        // Thousands of nested quotes overflow the parser's stack.
        element.current.textContent = text.peek();
      }
    };
    const unsubscribe = text.subscribe(() => {
      if (frame === undefined) update();
      else frame ??= requestAnimationFrame(update);
    });
    return () => {
      unsubscribe();
      cancelAnimationFrame(frame);
    };
  }, [text]);
  return html`
    <div class="markdown" ref=${element} />
  `;
}
