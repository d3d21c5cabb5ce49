// "Try to break it": runs an escape attempt against a decoy, in a dialog that leaves the rest of the page as it is.

import * as api from "./api.js";
import { blastRadius } from "./blast_radius.js";
import { codeView, denialList, outputView } from "./code.js";
import { all, byId, element, fill, folded } from "./dom.js";

let isBusy = false;

const values = (selector) => all(selector).map((input) => input.value);

function showResult({ code, got_out, result }) {
  const layer = result.denials.find((denial) => denial.layer !== "capability")?.layer;
  const held = `${layer ? `Stopped by the ${layer}` : "It failed"}. The decoy is untouched.`;
  fill(
    byId("escape-result"),
    element(`p.callout.verdict.${got_out ? "bad" : "good"}`, got_out ? "It got out: the decoy was reached." : held),
    codeView(code, result.denials),
    denialList(result.denials),
    outputView(result.stdout + result.stderr),
    folded("Blast radius", blastRadius(result)),
  );
}

async function attempt(name) {
  if (isBusy) return;
  isBusy = true;
  fill(byId("escape-result"), element("p.faint", "Trying…"));
  const job = {
    kind: "escape",
    name,
    skip: values("[name=layer]:not(:checked)"),
    capabilities: values("[name=capability]:checked"),
  };
  try {
    for await (const event of api.submit(job, [])) {
      isBusy = false;
      showResult(event);
    }
  } catch (error) {
    isBusy = false;
    fill(byId("escape-result"), element("p.callout.bad", error.message));
  }
}

byId("try-escapes").onclick = () => byId("escapes").showModal();
byId("close-escapes").onclick = () => byId("escapes").close();
all("[name=escape]").forEach((control) => (control.onclick = () => attempt(control.value)));
