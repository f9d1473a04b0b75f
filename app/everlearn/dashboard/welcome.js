// Commands that make a first model, to be run one after the other.

import { key } from "./api.js";
import { h } from "./dom.js";
import { note } from "./parts.js";

export function firstSteps() {
  const url = new URL(".", location).href.slice(0, -1);
  const header = key.get() ? ' \\\n  -H "Authorization: Bearer $EVERLEARN_API_KEY"' : "";
  const curl = (route, options) => `curl ${url}/v1/models/tickets${route}${header} \\\n  ${options}`;
  const step = (words, command) => [h("p", words), h("pre", command)];
  return [
    key.get() && note("First export this server's key as EVERLEARN_API_KEY."),
    step("Send a first exemplar, which makes the model:",
      curl("/exemplars", `-d '{"x": "Where is my parcel?", "y": "delivery"}'`)),
    step("Teach it from a file, naming the column that holds the answers:",
      "printf '%s\\n' 'text,topic' 'I want my money back,refund' \\\n" +
        "  'My parcel is late,delivery' > first-tickets.csv\n" +
        `everlearn teach tickets first-tickets.csv --target topic \\\n  --url ${url}`),
    step("Ask it:", curl("/predictions", `-d '{"x": "Can I have my money back?"}'`)),
    step("When you are done, delete it on its page, or with:", curl("", "-X DELETE")),
    note("To watch two models learn on a server of their own, run ", h("code", "everlearn demo"), "."),
  ];
}
