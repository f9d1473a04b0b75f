// Asking for the server's key.

import { key } from "./api.js";
import { h } from "./dom.js";
import { feed, poll } from "./feed.js";
import { Activity, button, field, form, note } from "./parts.js";

const activity = new Activity();
let text = "";

async function unlock() {
  if (!/^[ -~]+$/.test(text.trim())) throw new Error("A key has only ASCII characters.");
  key.set(text.trim());
  await poll();
  if (feed.problem?.status === 401) throw new Error("The server does not know that key.");
  text = "";
}

export function keyForm() {
  const oninput = ({ target }) => void (text = target.value);
  return h("section.panel.alone",
    h("h1", "This server needs a key"),
    h("p", "On the server, ", h("code", "everlearn key"), " prints it, unless it was set through ",
      h("code", "EVERLEARN_API_KEY"), ". The read-only key shows figures and answers."),
    form(() => activity.run(unlock),
      h("div.inline",
        field("Key", h("input", { type: "password", value: text, oninput, required: "" })),
        button("Unlock", null, { kind: "primary" }))),
    activity.draw(),
    note("The key is kept in this tab until you close it."));
}
