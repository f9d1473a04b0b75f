// The controls in which a person types an input or an answer.

import { h, redraw } from "./dom.js";
import { counted } from "./format.js";
import { field } from "./parts.js";
import { classifies, readAnswer, readNumber, readNumbers, typed } from "./values.js";

const READERS = {
  string: (text) => text,
  number: (text) => readNumber(text.trim()),
  boolean: (text) => text === "true",
  list: (text, width) => readNumbers(text, width),
};
const HINTS = { string: "text", number: "number", boolean: null };

/** A list of numbers is treated as a record of one field. */
const fieldsOf = ({ width, fields }) => (width ? [{ name: "x", kind: "list", width }] : fields);

export class InputForm {
  #texts = new Map();
  /** Whether anything was typed since the form was last read. */
  isEdited = false;

  fill(x) {
    const entries = Array.isArray(x) ? [["x", x]] : Object.entries(x);
    this.#texts = new Map(entries.map(([name, value]) => [name, typed(value)]));
  }

  /** Fields left empty are absent. */
  read(model) {
    this.isEdited = false;
    const entries = fieldsOf(model).flatMap(({ name, kind, width }) => {
      const text = this.#texts.get(name) ?? "";
      try {
        return text.trim() ? [[name, READERS[kind](text, width)]] : [];
      } catch (error) {
        throw new Error(`${name}: ${error.message}`);
      }
    });
    if (!entries.length) throw new Error("Type an input first.");
    return model.width ? entries[0][1] : Object.fromEntries(entries);
  }

  draw(model) {
    const fields = fieldsOf(model);
    return h("div.fields", fields.map(({ name, kind, width }) => {
      const settings = {
        value: this.#texts.get(name) ?? "",
        oninput: ({ target }) => {
          this.#texts.set(name, target.value);
          if (this.isEdited) return;
          this.isEdited = true;
          redraw();
        },
      };
      const hint = kind === "list" ? counted(width, "number") : fields.length > 1 && HINTS[kind];
      return field(h("bdi", name), control(kind, settings), hint);
    }));
  }
}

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
  /** `like` is any answer of the model's, and shows the type that one must have. */
  constructor(like, text = "") {
    [this.like, this.text] = [like, text];
  }

  read(model) {
    return readAnswer(this.text, this.like, model);
  }

  draw(model, name = "Right answer", ifNew = "adds a new class") {
    const oninput = ({ target }) => {
      this.text = target.value;
      redraw();
    };
    const known = model.classes.map(typed);
    const isNew = classifies(model) && typeof this.like !== "boolean" && this.text.trim() &&
      !known.includes(this.text) && !known.includes(this.text.trim());
    const input = h("input", { value: this.text, oninput, list: "classes", autocomplete: "off" });
    return [
      field(name, input, isNew ? ifNew : null),
      h("datalist", { id: "classes" }, known.map((value) => h("option", { value }))),
    ];
  }
}
