// Builds elements. Strings become text nodes, so nothing from a file or a jail is ever read as markup.

export const byId = (id) => document.getElementById(id);

/** `selector` is a tag and its classes, as in "p.faint". */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

/** Text whose writing direction cannot affect the text around it. */
export const isolatedText = (text) => element("bdi", text);

/** A file name with control and direction characters spelt out, since those can disguise its extension. */
export const safeName = (text) =>
  isolatedText(text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (mark) => `⟨U+${mark.charCodeAt(0).toString(16)}⟩`));

export const button = (selector, label, onclick) => Object.assign(element(selector, label), { onclick });

export function formatSize(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} kB` : `${(bytes / 2 ** 20).toFixed(1)} MB`;
}

/** Shows an error in the banner, or hides the banner if given null. */
export function showError(error) {
  byId("problem").textContent = error?.message ?? "";
  byId("problem").hidden = !error;
}
