// The open review. What the analyst has typed or unticked outlives a renewal, a failure and a look elsewhere.

import { ask, byId, parse, say } from "./frame.js";

const pane = byId("review");
const drafts = new Map(); // by review
let alertId = pane.querySelector(".values")?.dataset.id ?? new URLSearchParams(location.search).get("review") ?? "";
let shownHtml = "";
let asked = 0;
let opened = { ...form()?.dataset }; // as she first saw it: a later verdict is a colleague's, and stands

export function form() {
  return byId("verdict");
}

export const reviewId = () => form()?.dataset.review ?? "";
export const shownId = () => alertId;
export const isOvertaken = () => Boolean(form()) && form().dataset.seen !== opened.seen;

const ticks = () => [...pane.querySelectorAll("[type=checkbox]")];
const tickName = (tick) => (tick.name === "only" ? tick.value : "");

/** What a verdict on it would say. */
export function draft() {
  const data = new FormData(form());
  return {
    review: reviewId(),
    seen: Number(opened.seen),
    only: data.getAll("only"),
    unlisted: Number(data.get("unlisted")),
    case_type: data.get("case_type") ?? "",
    note: data.get("note") ?? "",
  };
}

export const forgetDraft = (id) => drafts.delete(id);

pane.addEventListener("input", () => {
  const { case_type, note } = draft();
  drafts.set(reviewId(), { case_type, note, unticked: ticks().filter((tick) => !tick.checked).map(tickName) });
});

function restoreDraft() {
  const kept = drafts.get(reviewId());
  if (!kept || !form().elements.note) return;
  for (const name of ["case_type", "note"]) form().elements[name].value = kept[name];
  for (const tick of ticks()) tick.checked = !kept.unticked.includes(tickName(tick));
}

/** Undefined if another review has been asked for meanwhile. */
async function load(id, mine) {
  const html = await (await ask(`review?${new URLSearchParams({ id })}`)).text();
  return mine === asked ? html : undefined;
}

/** False if another was asked for meanwhile. No verdict can be given until it has come. */
export async function open(id) {
  const mine = ++asked;
  pane.ariaBusy = "true";
  try {
    const html = await load(id, mine);
    if (html === undefined) return false;
    const [hadFocus, before] = [pane.contains(document.activeElement), reviewId()];
    pane.replaceChildren(parse(html));
    if (reviewId() !== before) pane.scrollTop = 0;
    [alertId, shownHtml, opened] = [id, html, { ...form()?.dataset }];
    restoreDraft();
    if (hadFocus) pane.focus({ preventScroll: true });
    return true;
  } finally {
    if (mine === asked) pane.ariaBusy = null;
  }
}

/** Shows new repeats and verdicts, and leaves the analyst where she is. */
export async function renewReview(isSaving) {
  if (!alertId || pane.ariaBusy) return;
  const html = await load(alertId, asked);
  if (html === undefined || html === shownHtml || isSaving()) return;
  const fresh = parse((shownHtml = html));
  if (form() && fresh.querySelector("form")) return swap(fresh);
  pane.replaceChildren(fresh);
  opened = { ...form()?.dataset };
}

function swap(fresh) {
  const { name, value, selectionStart, selectionEnd } = document.activeElement;
  const [hadFocus, seen] = [pane.contains(document.activeElement), form().dataset.seen];
  const tableTop = pane.querySelector(".table")?.scrollTop;
  for (const kept of ["#outcome", ".values"]) fresh.querySelector(kept).replaceWith(pane.querySelector(kept));
  pane.replaceChildren(fresh);
  restoreDraft();
  pane.querySelector(".table")?.scrollTo(0, tableTop ?? 0);
  if (form().dataset.seen !== seen) say("This review got a verdict while you had it open.", "rule");
  if (!hadFocus) return;
  const twin = [...form().elements].find((each) => each.name === name && each.value === value);
  // The rest of a note must not be taken for keys, so a field that has gone leaves a stand-in.
  const focus = twin ?? (selectionStart == null ? pane : standIn(value));
  focus.focus({ preventScroll: true });
  if (selectionStart != null) focus.setSelectionRange(selectionStart, selectionEnd);
}

function standIn(value) {
  const field = Object.assign(document.createElement("input"), { value, ariaLabel: "What you were typing" });
  byId("outcome").after(field);
  return field;
}

pane.addEventListener("submit", (event) => event.preventDefault());
pane.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("input")) {
    event.preventDefault(); // Enter ends a note, and decides nothing
    pane.focus({ preventScroll: true });
  }
});

pane.addEventListener("toggle", async ({ target }) => {
  if (!target.open) return;
  try {
    const response = await ask(`values?${new URLSearchParams({ id: target.dataset.id })}`);
    target.lastElementChild.replaceChildren(parse(await response.text()));
  } catch (problem) {
    target.lastElementChild.textContent = problem.message;
  }
}, true);
