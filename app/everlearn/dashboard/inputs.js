// The controls in which a person types an input or an answer.

import { callModel } from "./api.js";
import { datesOf, inWords, ISO } from "./dates.js";
import { h, redraw } from "./dom.js";
import { counted } from "./format.js";
import { field } from "./parts.js";
import { mayManage } from "./role.js";
import {
  classNamed, excerpt, habitOf, hasClasses, readAnswer, readList, readNumber, readNumbers, typed,
} from "./values.js";

const SAMPLED = 200; // exemplars, from which to tell the fields that hold dates

/** A list of numbers is treated as a record of one field. */
const fieldsOf = ({ width, fields }) => (width ? [{ name: "x", kind: "list", width }] : fields);

export class InputForm {
  #texts = new Map();
  /** Values that came from the memory and are still untouched, so need no reading. */
  #filled = new Map();
  /** Some remembered inputs; none for a key that may not see them. */
  #sample = [];
  #sampledFields = 0;
  /** Whether anything was typed since the form was last read. */
  isEdited = false;

  /** A model that was not taught from a file has only its memory to show what its strings are. */
  async study({ name, fields }) {
    if (this.#sample.length && this.#sampledFields === fields.length) return;
    if (!mayManage() || !fields.some(({ kind }) => kind === "string")) return;
    const query = { limit: SAMPLED };
    const page = await callModel(name, "GET", "exemplars", { query }).catch(() => null);
    [this.#sample, this.#sampledFields] = [page?.exemplars.map(({ x }) => x) ?? [], fields.length];
    redraw();
  }

  fill(x) {
    this.#filled = new Map(Array.isArray(x) ? [["x", x]] : Object.entries(x));
    this.#texts = new Map([...this.#filled].map(([name, value]) => [name, typed(value)]));
  }

  /** Fields left empty are absent, unless an exemplar filled them with an empty string. */
  read(model) {
    this.isEdited = false;
    const entries = fieldsOf(model).flatMap((each) => {
      try {
        const value = this.#value(model, each);
        return value === null ? [] : [[each.name, value]];
      } catch (error) {
        throw new Error(`${each.name}: ${error.message}`);
      }
    });
    if (!entries.length) throw new Error("Type an input first.");
    return model.width ? entries[0][1] : Object.fromEntries(entries);
  }

  draw(model) {
    const fields = fieldsOf(model);
    return h("div.fields", fields.map((each) => {
      const settings = {
        value: this.#texts.get(each.name) ?? "",
        oninput: ({ target }) => {
          this.#texts.set(each.name, target.value);
          this.#filled.delete(each.name);
          this.isEdited = true;
          redraw();
        },
      };
      const hint = this.#hint(model, each);
      const isObvious = hint === "text" && fields.length === 1;
      return field(h("bdi", each.name), control(each.kind, settings), !isObvious && hint);
    }));
  }

  #value(model, { name, kind, width }) {
    if (this.#filled.has(name)) return this.#filled.get(name);
    const text = this.#texts.get(name) ?? "";
    const [trimmed, habit] = [text.trim(), habitOf(model, `field:${name}`)];
    if (!trimmed || isMissing(model, trimmed)) return null;
    if (kind === "boolean") return text === "true";
    if (kind === "tags") return readList(text);
    if (kind === "list") return readNumbers(text, width);
    if (kind === "number") return readNumber(trimmed, habit);
    const holds = this.#holds(model, name);
    if (holds === "text" || this.#remembered(name).includes(text)) return text;
    const dates = datesOf(trimmed, habit.order);
    if (!holds && (!dates.length || ISO.test(trimmed))) return text;
    if (holds && dates.length === 1) return dates[0];
    if (!dates.length) throw new Error(`“${excerpt(text)}” is not a date, such as 2026-03-14.`);
    const readings = dates.map(inWords).join(" or ");
    throw new Error(`“${text}” could be ${readings}. Type ${dates.join(" or ")}.`);
  }

  #remembered(name) {
    return this.#sample.map((x) => x[name]).filter((value) => typeof value === "string");
  }

  /** "dates", "text", or nothing if it cannot be told. */
  #holds(model, name) {
    const values = this.#remembered(name);
    const isDated = 2 * values.filter((value) => ISO.test(value)).length >= values.length;
    return habitOf(model, `field:${name}`).holds ?? (values.length && (isDated ? "dates" : "text"));
  }

  /** What the field takes and, where that is not plain to see, how its text is being read. */
  #hint(model, each) {
    const { name, kind, width } = each;
    if (kind === "tags") return "tags, with commas between";
    if (kind === "list" || kind === "boolean") return kind === "list" && counted(width, "number");
    const isDate = kind === "string" && this.#holds(model, name) === "dates";
    const { unit, currency } = habitOf(model, `field:${name}`);
    const takes = isDate ? "date" : kind === "string" ? "text" : (unit ?? currency ?? "number");
    const text = this.#texts.get(name)?.trim();
    try {
      const value = this.#value(model, each);
      if (value === null) return text ? "read as no value" : takes;
      if (value === "") return "an empty string";
      if (isDate && datesOf(value).length) return `read as ${inWords(value)}`;
      return kind === "number" && `${value}` !== text ? `read as ${value}` : takes;
    } catch {
      return takes; // it may be half typed, and Predict will say what is wrong
    }
  }
}

const isMissing = ({ spec }, text) =>
  [spec.reading.missing ?? []].flat().some((word) => word === text || (+word && +word === +text));

function control(kind, settings) {
  if (kind === "boolean") {
    const options = ["", "true", "false"].map((value) => h("option", { value }, value || "–"));
    return h("select", settings, options);
  }
  if (kind === "number") return h("input", { ...settings, autocomplete: "off" });
  return h("textarea", { ...settings, rows: 1, onkeydown: submitOnEnter });
}

function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

export class AnswerField {
  isTouched = false;

  /** `like` is any answer of the model's, and shows the type that one must have. */
  constructor(like, text = "") {
    [this.like, this.text] = [like, text];
  }

  read(model) {
    return readAnswer(this.text, this.like, model);
  }

  #hint(model, ifNew) {
    const allowed = model.spec.classes;
    try {
      const labels = hasClasses(model) ? [this.read(model)].flat() : [];
      const isKnown = (y) => classNamed({ classes: allowed ?? model.classes }, y) !== undefined;
      return !labels.every(isKnown) && (allowed ? "is not on the list of classes" : ifNew);
    } catch {
      return null; // it may be half typed
    }
  }

  draw(model, name = "Right answer", ifNew = "adds a new class") {
    const oninput = ({ target }) => {
      [this.text, this.isTouched] = [target.value, true];
      redraw();
    };
    const known = (model.spec.classes ?? model.classes).map(typed);
    const input = h("input", { value: this.text, oninput, list: "classes", autocomplete: "off" });
    return [
      field(name, input, this.#hint(model, ifNew)),
      h("datalist", { id: "classes" }, known.map((value) => h("option", { value }))),
    ];
  }
}
