// Numbers, times and JSON, as text.
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const small = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const cents = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const moment = new Intl.DateTimeFormat([], {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

export const count = (number) => compact.format(number);

export const when = (time) => moment.format(new Date(time));

export function dollars(cost) {
  if (cost === null) return "No price";
  return `$${(cost > 0 && cost < 0.1 ? small : cents).format(cost)}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/** Long integers keep their digits, since people approve what they are shown. */
const exact = (_key, value, context) =>
  typeof value === "number" && context ? JSON.rawJSON(context.source) : value;

export function parsed(text) {
  try {
    return JSON.parse(text, exact);
  } catch {
    return text;
  }
}

export const asText = (value) =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);

export const pretty = (value) => asText(typeof value === "string" ? parsed(value) : value);

/** Writes out the characters that are invisible, or that reorder the text around them. */
export const unmasked = (text) =>
  text.replace(/(?![\t\n\r\u200c\u200d])[\p{Cc}\p{Cf}]/gu, (found) => {
    const code = found.codePointAt(0).toString(16);
    return code.length > 4 ? `\\u{${code}}` : `\\u${code.padStart(4, "0")}`;
  });

/** Returns a call's arguments as pairs of name and text. */
export function fieldsOf(text) {
  const value = parsed(text || "{}");
  const fields = value?.constructor === Object ? value : { input: value };
  return Object.entries(fields).map(([name, each]) => [name, asText(each)]);
}

export const oneLine = (text) => text.slice(0, 200).replace(/\s+/g, " ");

export const argumentsLine = (text) =>
  oneLine(
    fieldsOf(text)
      .map((pair) => pair.join(": "))
      .join(", "),
  );
