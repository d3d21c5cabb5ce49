// Builds elements. Strings become text nodes, so nothing from a file or a jail is ever read as markup.

export const byId = (id) => document.getElementById(id);

/** `spec` is a tag and its classes, as in "p.faint". */
export function element(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

/** Text whose direction must not spill into what is around it. */
export const isolated = (text) => element("bdi", text);

/** A name with what would disguise it spelled out, such as a reversed extension. */
export const name = (text) =>
  isolated(text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (mark) => `⟨U+${mark.charCodeAt(0).toString(16)}⟩`));

export const button = (spec, label, onclick) => Object.assign(element(spec, label), { onclick });

export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} kB` : `${(bytes / 2 ** 20).toFixed(1)} MB`;
}

export function complain(error) {
  byId("problem").textContent = error?.message ?? "";
  byId("problem").hidden = !error;
}
