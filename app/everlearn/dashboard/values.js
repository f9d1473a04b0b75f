// Inputs and answers, between their JSON form and the text that people type and read.

import { amount, count } from "./format.js";

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const THOUSANDS_OR_DECIMALS = /^[+-]?[1-9]\d{0,2},\d{3}$/;
const SHOWN_NUMBERS = 8;
const SHOWN_CHARACTERS = 240;

export const classifies = (model) => model.spec.task === "classification";

/** As it would be typed. */
export const typed = (value) => (Array.isArray(value) ? value.map(String).join(", ") : `${value}`);

/** Cut short for a table. */
export function excerpt(value) {
  if (Array.isArray(value) && value.length > SHOWN_NUMBERS) {
    return `${typed(value.slice(0, SHOWN_NUMBERS))} … (${count(value.length)} numbers)`;
  }
  const text = typed(value);
  return text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text;
}

/** A label in quotes, or amounts rounded. */
export function spoken(model, y) {
  if (classifies(model)) return `“${excerpt(y)}”`;
  return excerpt([y].flat().map(amount).join("; "));
}

export function readNumber(text) {
  if (THOUSANDS_OR_DECIMALS.test(text)) {
    const readings = ["", "."].map((mark) => text.replace(",", mark));
    throw new Error(`“${text}” could be ${readings.join(" or ")}. Type one of those.`);
  }
  const spelled = text.replace(",", ".").replace("−", "-");
  if (!NUMBER.test(spelled) || !Number.isFinite(Number(spelled))) {
    throw new Error(`“${excerpt(text)}” is not a number.`);
  }
  return Number(spelled);
}

/** Between semicolons or tabs, as spreadsheets copy a row, a comma is a decimal comma. */
export function readNumbers(text, length, read = readNumber) {
  const bare = text.replace(/^[\s[(]+|[\s\]),;]+$/g, "");
  const separator = /;|\d\t/.test(bare) ? /\s*;\s*|\s+/ : /\s*,\s*|\s+/;
  const parts = bare ? bare.split(separator) : [];
  if (parts.length !== length) {
    throw new Error(`It takes ${count(length)} numbers, not ${count(parts.length)}.`);
  }
  return parts.map((part) => read(part));
}

/** A `y` of the same type as `like`, which is one that the model has given or been given. */
export function readAnswer(text, like, model) {
  const trimmed = text.trim();
  if (!trimmed) throw new Error("Type the right answer first.");
  if (Array.isArray(like)) {
    return readNumbers(text, like.length, (part) => (part === "null" ? null : readNumber(part)));
  }
  if (!classifies(model)) return readNumber(trimmed);
  if (typeof like === "string") return model.classes.includes(text) ? text : trimmed;
  if (typeof like === "boolean") {
    if (!/^(true|false)$/i.test(trimmed)) throw new Error("The answer must be true or false.");
    return trimmed.toLowerCase() === "true";
  }
  if (!/^-?\d+$/.test(trimmed)) throw new Error("The answer must be a whole number.");
  return Number.isSafeInteger(Number(trimmed)) ? Number(trimmed) : BigInt(trimmed);
}

/** Whether the model would see two inputs as one. It keeps numbers as 32-bit floats. */
export function isSameInput(a, b) {
  if (typeof a === "object" && typeof b === "object") {
    const names = Object.keys(a);
    return names.length === Object.keys(b).length && names.every((n) => isSameInput(a[n], b[n]));
  }
  return a === b || (typeof a === "number" && Math.fround(a) === Math.fround(Number(b)));
}
