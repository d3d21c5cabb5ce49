// Builds elements. Strings become text nodes, so nothing from a file, a jail or a model is ever read as markup.

export const byId = (id) => document.getElementById(id);

export const all = (selector) => [...document.querySelectorAll(selector)];

/** Replaces a node's children. Empty strings, `false` and `null` are left out. */
export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

/** `selector` is a tag and its classes, as in "p.faint". */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  return fill(node, children);
}

export const withProperties = Object.assign;

/** Text whose writing direction cannot affect the text around it. */
export const isolatedText = (text) => element("bdi", text);

/** A file name with control and direction characters spelt out, since those can disguise its extension. */
export const safeName = (text) =>
  isolatedText(
    text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (mark) => `⟨U+${mark.charCodeAt(0).toString(16)}⟩`),
  );

export const button = (selector, label, onclick) => withProperties(element(selector, label), { onclick });

export const checkbox = (checked, onchange) =>
  withProperties(element("input"), { type: "checkbox", checked, onchange });

export const folded = (title, content, open = false) =>
  withProperties(element("details", element("summary", title), content), { open });

export const formatCount = (count) => count.toLocaleString("en-US");

export const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

export function formatSize(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} kB` : `${(bytes / 2 ** 20).toFixed(1)} MB`;
}

/** Shows an error above the page, or hides it if given null. */
export function showError(error) {
  byId("problem").firstChild.textContent = error?.message ?? "";
  byId("problem").hidden = !error;
}

byId("problem").lastChild.onclick = () => showError(null);

/** Asks a question in a dialog. Resolves to the label that was chosen, or to "" for Cancel. */
export function choose(question, labels) {
  const dialog = byId("question");
  const choice = (label) => button("button", label || "Cancel", () => dialog.close(label));
  fill(
    dialog,
    withProperties(element("p", question), { id: "question-text" }),
    element("div.bar", [...labels, ""].map(choice)),
  );
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

/** Wraps `work` so that only one call runs at a time. Calls made meanwhile become a single one, which runs next. */
export function coalesced(work) {
  let isRunning = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isWanted) {
        isWanted = false;
        await work();
      }
    } finally {
      isRunning = false;
    }
  };
}
