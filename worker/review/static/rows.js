// The queue's rows. While the pointer is among them, none moves: news goes to the end, and none leaves.

import { byId, fragment, renew } from "./frame.js";

const LINGER_MS = 5000; // a colleague's verdict stays in sight this long
const MOST_ASKED = 50; // an address has a limit

const list = byId("rows");
const leftAt = new Map(); // when a row stopped matching
let wanted = rows().map(idOf); // the server's order
let selected = "";
let isPointerInside = false;

export function rows() {
  return [...list.children];
}

export function idOf(row) {
  return row.dataset.id;
}

export const rowOf = (id) => rows().find((row) => idOf(row) === id);

export function select(id, shouldScroll = true) {
  selected = id;
  const stop = rowOf(id) ?? rows()[0]; // the list is one stop for the Tab key
  for (const row of rows()) {
    row.firstElementChild.tabIndex = row === stop ? 0 : -1;
    row.firstElementChild.ariaCurrent = idOf(row) === id ? "true" : null;
  }
  if (!shouldScroll || !rowOf(id)) return;
  if (list.contains(document.activeElement)) stop.firstElementChild.focus({ preventScroll: true });
  stop.scrollIntoView({ block: "nearest" });
}

/** For other filters: nothing is kept. */
export function replace(fresh) {
  list.replaceChildren(...fresh);
  wanted = fresh.map(idOf);
  leftAt.clear();
  byId("scroller").scrollTop = 0;
  settle();
}

/** `isCurrent` tells whether the filters are still the same, after a wait. */
export async function merge(fresh, isCurrent) {
  const ids = fresh.map(idOf);
  const gone = rows().map(idOf).filter((id) => !ids.includes(id));
  const asked = new URLSearchParams(gone.slice(0, MOST_ASKED).map((id) => ["id", id]));
  const others = gone.length ? [...(await fragment(`rows?${asked}`)).children] : [];
  if (!isCurrent()) return;
  wanted = ids;
  for (const id of gone.slice(MOST_ASKED)) leftAt.set(id, 0);
  for (const row of [...fresh, ...others]) {
    const id = idOf(row);
    const known = rowOf(id);
    if (ids.includes(id)) leftAt.delete(id);
    else if (known && !leftAt.has(id)) leftAt.set(id, known.dataset.state === row.dataset.state ? 0 : Date.now());
    if (known) {
      known.dataset.state = row.dataset.state;
      renew(known.firstElementChild, row.firstElementChild);
    } else if (ids.includes(id)) {
      row.classList.add("arrived");
      list.append(row);
    }
  }
  settle();
}

/** Brings the rows into the server's order, unless that would move one under the pointer. */
export function settle(isAsked = false) {
  if (isAsked || !(isPointerInside || byId("scroller").matches(":hover"))) {
    for (const [id, at] of leftAt) {
      if (id !== selected && (isAsked || Date.now() - at > LINGER_MS)) {
        rowOf(id)?.remove();
        leftAt.delete(id);
      }
    }
    reorder();
  }
  const waiting = list.querySelectorAll(".arrived").length;
  Object.assign(byId("arrivals"), { hidden: !waiting, textContent: `${waiting} new at the end: sort` });
  select(selected, false);
}

/** Rows that linger keep their places. */
function reorder() {
  const focused = document.activeElement;
  const order = wanted.map(rowOf);
  rows().forEach((row, place) => {
    if (!wanted.includes(idOf(row))) order.splice(place, 0, row);
  });
  order.forEach((row, place) => {
    row.classList.remove("arrived");
    if (list.children[place] !== row) list.insertBefore(row, list.children[place]);
  });
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

byId("scroller").addEventListener("pointerenter", () => (isPointerInside = true));
byId("scroller").addEventListener("pointerleave", () => (isPointerInside = false));
byId("arrivals").addEventListener("click", () => settle(true));
