// Inputs and answers, between their JSON form and the text that people type and read.

import { amount, count } from "./format.js";

const CODES = "USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|SEK|NOK|DKK|kr|zł";
const CURRENCY = String.raw`[A-Z]{0,2}\$|[€£¥₹₩₽₺₪]|${CODES}`;
const AMOUNT = new RegExp(
  String.raw`^(?<sign>[+-]?)(?<currency>${CURRENCY})? ?(?<lateSign>-?)(?<digits>[\d.,' ]*\d\.?)` +
    String.raw`(?:[eE](?<power>[+-]?\d+))? ?(?<unit>[%A-Za-z°µ]+)?? ?(?<after>${CURRENCY})?$`,
);
const WITH_POINT = /^(\d*|[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?$/;
const WITH_COMMA = /^(\d+|[1-9]\d{0,2}([. ']\d{3})+)(,\d+)?$/;
const SCALES = new Map(Object.entries({
  k: 3, thousand: 3, m: 6, mn: 6, million: 6, b: 9, bn: 9, billion: 9, t: 12, tn: 12, trillion: 12,
}));
const SHOWN_NUMBERS = 8;
const SHOWN_CHARACTERS = 240;

export const classifies = (model) => model.spec.task === "classification";
export const hasSets = (model) => model.spec.task === "multilabel";
export const hasClasses = (model) => classifies(model) || hasSets(model);

/** As it would be typed. */
export function typed(value) {
  if (!Array.isArray(value)) return `${value}`;
  const needsQuotes = value.some((item) => /^\[|[,;|]/.test(item));
  return needsQuotes ? JSON.stringify(value) : value.map(String).join(", ");
}

/** Labels or tags: `bug, auth`, or a JSON list. */
export function readList(text) {
  let items = text.split(/[,;|]/);
  if (/^\[.*\]$/s.test(text.trim())) {
    try {
      items = JSON.parse(text).map(String);
    } catch {
      throw new Error('A list in brackets must be JSON, such as ["bug", "auth"].');
    }
  }
  return [...new Set(items.map((item) => item.trim()).filter(Boolean))];
}

/** The labels with this one added, or taken away. */
export const toggled = (labels, y) =>
  (labels.includes(y) ? labels.filter((each) => each !== y) : [...labels, y]);

/** Cut short for a table. */
export function excerpt(value) {
  if (Array.isArray(value) && value.length > SHOWN_NUMBERS && typeof value[0] === "number") {
    return `${typed(value.slice(0, SHOWN_NUMBERS))} … (${count(value.length)} numbers)`;
  }
  const text = typed(value);
  return text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text;
}

/** Labels in quotes, or amounts rounded. */
export function spoken(model, y) {
  if (hasClasses(model)) return [y].flat().map((each) => `“${each}”`).join(", ") || "no labels";
  return excerpt([y].flat().map(amount).join("; "));
}

/** The order of labels means nothing. */
export function isSameAnswer(model, a, b) {
  const plain = (y) => typed(hasSets(model) ? [y].flat().map(String).sort() : y);
  return plain(a) === plain(b);
}

/** The same for TRUE and true, and for 007 and 7. */
const spelling = (label) => typed(label).trim().toLowerCase().replace(/^(-?)0+(?=\d)/, "$1");

/** The class that the server would take `y` for: it ignores Unicode form and outer spaces. */
export function classNamed({ classes }, y) {
  const isText = typeof classes[0] === "string";
  const plain = (label) => (isText ? label.trim().normalize() : spelling(label));
  return classes.includes(y) ? y : classes.find((each) => plain(each) === plain(y));
}

/** How the command line read a column: `field:NAME` or `answer:N`. */
export function habitOf({ spec: { reading } }, key) {
  return { ...reading[key], hasCommas: Object.values(reading.decimal ?? {}).includes("comma") };
}

export function readNumber(text, habit = {}) {
  const even = text.replace(/\s/g, " ").replace("−", "-").replace(/^\((.*)\)$/, "-$1");
  const { sign, lateSign, digits = "?", power = 0, unit, after, currency = after } =
    AMOUNT.exec(even)?.groups ?? {};
  const scale = unit && !habit.unit && (currency || habit.scaled) && SCALES.get(unit.toLowerCase());
  const [byPoint, byComma] = [
    WITH_POINT.test(digits) && digits.replace(/[, ']/g, ""),
    WITH_COMMA.test(digits) && digits.replace(/[. ']/g, "").replace(",", "."),
  ];
  const number = Number(`${byPoint || byComma}e${Number(power) + (scale || 0)}`);
  if (!Number.isFinite(number)) throw new Error(`“${excerpt(text)}” is not a number.`);
  if (byPoint && byComma && byPoint !== byComma && (digits.includes(",") || habit.hasCommas)) {
    // A fourth decimal is the one spelling that cannot be taken for thousands.
    const [whole, fraction] = digits.includes(",") ? [byPoint, byComma] : [byComma, byPoint];
    const sure = `${fraction}${habit.hasCommas ? "0" : ""}`;
    throw new Error(`“${text}” could be ${whole} or ${sure}. Type one of those.`);
  }
  const isOtherCurrency = currency && habit.currency && currency !== habit.currency;
  if (isOtherCurrency || (unit && !scale && unit !== habit.unit)) {
    const taught = habit.unit ?? habit.currency ?? "plain numbers";
    throw new Error(`“${excerpt(text)}” has another unit: the model was taught ${taught}.`);
  }
  return sign === "-" || lateSign ? -number : number;
}

/** Between semicolons or tabs, as spreadsheets copy a row, a comma is a decimal comma. */
export function readNumbers(text, length, read = (part) => readNumber(part)) {
  const bare = text.replace(/^[\s[(]+|[\s\]),;]+$/g, "");
  const separator = /;|\d\t/.test(bare) ? /\s*;\s*|\s+/ : /\s*,\s*|\s+/;
  const parts = bare ? bare.split(separator) : [];
  if (parts.length !== length) {
    throw new Error(`It takes ${count(length)} numbers, not ${count(parts.length)}.`);
  }
  return parts.map(read);
}

/** A `y` of the same type as `like`, which is one that the model has given or been given. */
export function readAnswer(text, like, model) {
  const trimmed = text.trim();
  if (hasSets(model) && Array.isArray(like)) {
    if (!trimmed) throw new Error("Type the right labels first, or [] for none.");
    const [known = ""] = model.spec.classes ?? model.classes;
    return readList(text).map((each) => readAnswer(each, known, model));
  }
  if (!trimmed) throw new Error("Type the right answer first.");
  if (Array.isArray(like)) {
    return readNumbers(text, like.length, (part, output) =>
      (part === "null" ? null : readNumber(part, habitOf(model, `answer:${output + 1}`))));
  }
  if (!hasClasses(model)) return readNumber(trimmed, habitOf(model, "answer:1"));
  if (typeof like === "string") return model.classes.includes(text) ? text : trimmed;
  if (typeof like === "boolean") {
    if (!/^(true|false)$/i.test(trimmed)) throw new Error("The answer must be true or false.");
    return trimmed.toLowerCase() === "true";
  }
  if (!/^-?\d+$/.test(trimmed)) throw new Error("The answer must be a whole number.");
  return Number.isSafeInteger(Number(trimmed)) ? Number(trimmed) : BigInt(trimmed);
}
