// Tab lists. Tab goes into and out of a list, and the arrow keys move within it.

/** Marks `tab` as the selected one of its list, and shows only the panel that it controls. */
export function selectTab(tab) {
  for (const each of tab.parentElement.children) {
    Object.assign(each, { ariaSelected: each === tab, tabIndex: each === tab ? 0 : -1 });
    const panel = document.getElementById(each.getAttribute("aria-controls"));
    if (panel) panel.hidden = each !== tab;
  }
}

export const isSelected = (tab) => tab.ariaSelected === "true";

export function tabList(list, onSelect = () => {}) {
  list.addEventListener("click", ({ target }) => {
    const tab = target.closest("[role=tab]");
    if (!tab) return;
    selectTab(tab);
    onSelect(tab);
  });
  list.addEventListener("keydown", (event) => {
    const tabs = [...list.children];
    const index = tabs.indexOf(event.target);
    const next = { ArrowLeft: index - 1, ArrowRight: (index + 1) % tabs.length, Home: 0, End: -1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    tabs.at(next).focus();
    tabs.at(next).click();
  });
  return Object.assign(list, { role: "tablist" });
}
