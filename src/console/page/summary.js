// A diff's summary: warnings, odd cells, totals before and after, and the groups with their tick boxes.

import { button, checkbox, counted, element, folded, isolatedText, withProperties } from "./dom.js";

/** A warning's first places are listed, and the rest are folded. */
const LISTED_PLACES = 8;
/** The first results are totals. They come before the sums, and the other results after them. */
const LEADING_RESULTS = 3;
const MAX_UNFOLDED_FORMATS = 3;

/** `goTo` is given a place, and `onTick` a group's id and whether it is now taken. `asWritten` follows the notes. */
export function summary({ warnings, odd_cells, results, sums, groups, notes }, { goTo, onTick, isLeftOut, asWritten }) {
  const link = (label, place) => (place ? button("button.link", label, () => goTo(place)) : element("span", label));

  const warning = ({ kind, message, places }) => {
    const links = places.length > 1 ? places.map((place) => link(place.cell, place)) : [];
    const more = links.splice(LISTED_PLACES);
    const rest = more.length > 0 && folded(`${more.length} more`, element("span.places", more));
    const text = link([element("b", kind), isolatedText(message)], places[0]);
    return element("li.callout.warn", text, links.length > 0 && element("div.places", links, rest));
  };
  const oddCell = ({ label, old, new: text, place }) =>
    link([element("b", isolatedText(label)), isolatedText(old), " → ", isolatedText(text)], place);
  const odd =
    odd_cells.length > 0 && element("li.callout.warn.odd", element("b", "unlike the rest"), odd_cells.map(oddCell));

  const total = ({ label, old, new: text, is_error, place }) =>
    element(
      is_error ? "tr.error" : "tr",
      element("th", link(isolatedText(label), place)),
      [old, text].map((each) => withProperties(element("td", isolatedText(each)), { title: each })),
    );
  const totals = [...results.slice(0, LEADING_RESULTS), ...sums, ...results.slice(LEADING_RESULTS)];
  const headings = element(
    "tr",
    ["Totals", "Before", "After"].map((text) => element("th", text)),
  );

  const group = ({ id, description, place }) => {
    const tick = id && checkbox(!isLeftOut(id), () => onTick(id, tick.checked));
    if (tick) withProperties(tick, { ariaLabel: description, name: `group-${id}` });
    return element("li", tick, link(isolatedText(description), place));
  };
  const formats = groups.filter((each) => each.is_format);
  const foldsFormats = formats.length > MAX_UNFOLDED_FORMATS;
  const isOpen = formats.some(({ id }) => isLeftOut(id));
  const changes = [
    groups.length > 0 && element("h3", groups.some(({ id }) => id) ? "Changes to take" : "Changes"),
    element("ul", groups.filter((each) => !(foldsFormats && each.is_format)).map(group)),
    foldsFormats &&
      folded(`${counted(formats.length, "group")} of format changes`, element("ul", formats.map(group)), isOpen),
    element(
      "ul.notes.faint",
      notes.map((note) => element("li", isolatedText(note))),
    ),
    asWritten,
  ];
  return [
    (warnings.length > 0 || odd) && element("ul.warnings", odd, warnings.map(warning)),
    totals.length > 0 &&
      element("div.totals", element("table", element("thead", headings), element("tbody", totals.map(total)))),
    element("div.changes", changes),
  ];
}
