// The queue's page: filters, moving between reviews, and verdicts.

import { ask, byId, follow, fragment, keys, renew, say, toast } from "./frame.js";
import * as review from "./review.js";
import * as list from "./rows.js";

const desk = document.querySelector(".desk");
const filters = byId("filters");
const given = []; // this tab's verdicts, for undo
let start = Number(byId("pager").dataset.start);
let applied = [...new FormData(filters)]; // not what is still being typed
let listings = 0;
let isSaving = false;
let cursor = review.reviewId(); // ahead of the open review while that loads

function query() {
  const filled = [...applied, ["start", start || ""]];
  return new URLSearchParams(filled.filter(([name, value]) => value && `${name}=${value}` !== "state=open"));
}

function show(side) {
  desk.dataset.showing = side;
  const address = query();
  if (side === "review" && review.shownId()) address.set("review", review.shownId());
  history.replaceState(null, "", address.size ? `?${address}` : "./");
}

async function open(id, side = "review") {
  list.select((cursor = id));
  try {
    if (!(await review.open(id))) return;
    show(id ? side : "queue");
  } catch (problem) {
    toast(problem.message);
  }
  list.select((cursor = review.reviewId()));
}

async function renewListing(isAnew = false) {
  const mine = isAnew ? ++listings : listings;
  const fresh = await fragment(`rows?${query()}`);
  if (mine !== listings) return;
  start = Number(fresh.getElementById("pager").dataset.start);
  for (const id of ["tally", "vacancy", "pager"]) renew(byId(id), fresh.getElementById(id));
  for (const select of fresh.querySelectorAll("select")) {
    const own = filters.elements[select.name];
    const known = [...own.options].map((option) => option.value);
    for (const { value } of select.options) if (!known.includes(value)) own.add(new Option(value, value));
  }
  const rows = [...fresh.getElementById("rows").children];
  await (isAnew ? list.replace(rows) : list.merge(rows, () => mine === listings));
}

async function filter(from = 0, which = 0) {
  [applied, start] = [[...new FormData(filters)], from];
  try {
    await renewListing(true);
    await open(list.rows().at(which)?.dataset.id ?? "", "queue");
  } catch (problem) {
    toast(problem.message);
  }
}

function move(step) {
  if (isSaving) return;
  const rows = list.rows();
  const next = rows[rows.indexOf(list.rowOf(cursor)) + step];
  const turn = byId("pager").querySelector(`[name=${step > 0 ? "after" : "before"}]:enabled`);
  if (next) open(list.idOf(next), desk.dataset.showing);
  else if (turn) filter(Number(turn.value), step > 0 ? 0 : -1);
}

function nextOpen(id) {
  const rows = list.rows();
  const place = rows.indexOf(list.rowOf(id));
  const next = [...rows.slice(place + 1), ...rows.slice(0, Math.max(place, 0))];
  return next.find((row) => row.dataset.state === "open")?.dataset.id;
}

/** The answer once Kafka has the verdict, or else nothing. */
async function save(verdict) {
  isSaving = true;
  desk.classList.add("saving");
  toast("Saving…");
  try {
    const answer = await (await ask("verdict", { method: "POST", body: JSON.stringify(verdict) })).json();
    say("");
    return answer;
  } catch (problem) {
    toast();
    if (problem.status === 409) await open(verdict.review);
    const text = problem.status ? problem.message : `${problem.message} The verdict is not confirmed; try again.`;
    review.form() ? say(text) : toast(text);
  }
}

async function whileSaving(work) {
  if (isSaving || byId("review").ariaBusy) return;
  try {
    await work();
  } finally {
    isSaving = false;
    desk.classList.remove("saving");
  }
}

async function decide(decision) {
  if (!review.form()?.checkVisibility()) return;
  if (!review.form().elements[decision] && !review.isOvertaken()) {
    return say("This review is decided. Undo that first, to change it.", "rule");
  }
  const [verdict, title] = [{ ...review.draft(), decision }, review.form().dataset.title];
  const answer = await save(verdict);
  if (!answer) return;
  given.push({ review: verdict.review, seen: answer.seen, only: answer.only });
  review.forgetDraft(verdict.review);
  const undoButton = Object.assign(document.createElement("button"), { textContent: "Undo" });
  undoButton.addEventListener("click", () => whileSaving(undoLast));
  toast(`Saved: ${title} is ${decision}.`, undoButton);
  await renewListing().catch(() => {}); // the next poll tells of it
  await open(nextOpen(verdict.review) ?? verdict.review, desk.dataset.showing);
}

async function undo(verdict) {
  if (!(await save({ ...verdict, decision: "undo" }))) return false;
  toast("Undone: the verdict is withdrawn.");
  await renewListing().catch(() => {});
  await open(verdict.review);
  return true;
}

async function undoLast() {
  if (!given.length) return toast("You have given no verdict to undo.");
  const last = given.at(-1);
  if ((await undo(last)) || review.reviewId() === last.review) given.pop();
}

async function undoShown() {
  const { review: id, seen } = review.draft();
  if (given.at(-1)?.review === id && given.at(-1).seen === seen) return undoLast();
  await undo({ review: id, seen });
}

const mayUndoShown = () => review.form()?.elements.undo?.checkVisibility() && !review.isOvertaken();
const once = (work) => (event) => void (event.repeat || whileSaving(work)); // a held key is one verdict
const inList = (step) => (event) => (event.target.closest("#rows, body:not(:focus-within)") ? move(step) : false);

Object.assign(keys, {
  j: () => move(1),
  k: () => move(-1),
  arrowdown: inList(1),
  arrowup: inList(-1),
  f: once(() => decide("fraud")),
  g: once(() => decide("genuine")),
  u: once(() => (mayUndoShown() ? undoShown() : undoLast())),
  enter: (event) => (event.target === document.body && cursor ? show("review") : false),
  escape: () => {
    show("queue");
    list.rowOf(cursor)?.firstElementChild.focus();
  },
});

desk.addEventListener("click", (event) => {
  const target = event.target.closest("#rows li, [data-open], [data-decision], [data-back], button[data-state], #pager button");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { id, open: linked, decision, state } = target.dataset;
  if (isSaving) return;
  if (id ?? linked) open(id ?? linked);
  else if (decision) {
    // A double click's second half would land on the next review.
    if (event.detail < 2) whileSaving(() => (decision === "undo" ? undoShown() : decide(decision)));
  } else if (state) {
    filters.elements.state.value = state;
    filter();
  } else if (target.value) filter(Number(target.value));
  else keys.escape();
});

let typingTimer;
filters.addEventListener("input", ({ target }) => {
  // Only fraud has a type.
  if (target.name === "type" && target.value && filters.elements.state.value !== "all") filters.elements.state.value = "fraud";
  clearTimeout(typingTimer);
  typingTimer = setTimeout(filter, target.name === "search" ? 200 : 0);
});
filters.addEventListener("submit", (event) => event.preventDefault());
filters.elements.search.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  event.stopPropagation();
  event.target.blur();
});
addEventListener("beforeunload", (event) => isSaving && event.preventDefault());

follow(async (hasChanged) => {
  if (hasChanged) await Promise.all([renewListing(), review.renewReview(() => isSaving)]);
  list.settle();
  if (!review.shownId() && !cursor && list.rows().length) await open(list.idOf(list.rows()[0]), "queue");
});
list.select(cursor);
