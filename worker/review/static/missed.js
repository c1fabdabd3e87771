// Missed fraud: find the payments, look, and send.

import { ask, byId, parse, say } from "./frame.js";

const form = byId("missed");
const BUSY = { check: "Looking for the payments. In a long history that can take minutes…", send: "Saving…", unmatched: "" };
let isBusy = false;

function download(blob) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: "unmatched.csv" });
  link.click();
  URL.revokeObjectURL(link.href);
}

async function submit(step) {
  if (isBusy) return;
  if (form.elements.file.files[0]?.size > Number(form.dataset.maxBytes)) return say(form.dataset.tooLarge);
  const body = new FormData(form);
  body.set("step", step);
  say(BUSY[step], "busy");
  form.inert = isBusy = true;
  try {
    const response = await ask("missed", { method: "POST", body, signal: null });
    if (step === "unmatched") download(await response.blob());
    else byId("matched").replaceChildren(parse(await response.text()));
    say("");
  } catch (problem) {
    const isUnsure = step === "send" && problem.status !== 400;
    say(problem.message + (isUnsure ? " Sending is not confirmed. It is safe to send again." : ""));
  }
  form.inert = isBusy = false;
  byId("matched").focus({ preventScroll: true });
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  submit(event.submitter?.value ?? "check");
});

// What was shown no longer holds once the question has changed.
form.addEventListener("input", ({ target }) => {
  if (target.name === "ids") form.elements.file.value = "";
  if (target.name === "file") form.elements.ids.value = "";
  if (["ids", "file"].includes(target.name)) byId("matched").replaceChildren();
  else if (target.name !== "note") form.querySelector("[value=send]")?.remove();
  say("");
});

form.addEventListener("change", async ({ target }) => {
  if (!target.matches("select") && !target.files?.length) return;
  await submit("check");
  if (target.matches("select")) form.elements[target.name]?.focus();
});
