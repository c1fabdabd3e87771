// What every page shares: requests, the connection's state, keys and messages.

const POLL_MS = 1000;
const PATIENCE_MS = 15000;
const NO_SERVER = "The review page's server does not answer.";

export const byId = (id) => document.getElementById(id);

export class Problem extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

/** The response, or a Problem in words for the analyst. */
export async function ask(url, options = {}) {
  let response;
  try {
    response = await fetch(url, {
      signal: AbortSignal.timeout(PATIENCE_MS),
      redirect: "manual", // a sign-in page is no answer
      ...options,
      headers: { "X-Requested-With": "ccrwatch" },
    });
  } catch {
    throw new Problem(NO_SERVER);
  }
  if (response.ok) return response;
  if (response.type === "opaqueredirect") throw new Problem("You are signed out. Reload the page.", 401);
  const type = response.headers.get("Content-Type") ?? "";
  if (type.includes("json")) throw new Problem((await response.json()).problem, response.status);
  if (type.includes("plain")) throw new Problem(await response.text(), response.status);
  throw new Problem(NO_SERVER); // a proxy's own page
}

/** HTML from this server's templates, which escape all text. */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

export async function fragment(url) {
  return parse(await (await ask(url)).text());
}

/** Leaves alone what has not changed, so that the focus and a selection stay. */
export function renew(element, fresh) {
  if (element.innerHTML === fresh.innerHTML) return;
  const focusable = () => [...element.querySelectorAll("a, button")];
  const focused = focusable().indexOf(document.activeElement);
  element.replaceChildren(...fresh.childNodes);
  focusable()[focused]?.focus({ preventScroll: true });
}

/** `kind` is "bad", "good" or "busy". No text hides the notice. */
export function say(text, kind = "bad") {
  const notice = byId("outcome");
  if (notice) Object.assign(notice, { textContent: text, className: `notice ${kind}`, hidden: !text });
}

let toastTimer;
export function toast(...parts) {
  byId("toast").replaceChildren(...parts);
  clearTimeout(toastTimer);
  if (parts.length) toastTimer = setTimeout(toast, 8000);
}

const followers = [];
/** Calls `follower(hasChanged)` about every second. If it fails, it is told of that change again. */
export const follow = (follower) => followers.push(follower);

function showConnection(state, label, trouble = "") {
  byId("connection").dataset.state = state;
  byId("connection").textContent = label;
  if (byId("trouble").textContent !== trouble) byId("trouble").textContent = trouble;
  byId("trouble").hidden = !trouble;
}

function showStatus(status) {
  byId("open-count").textContent = status.open.toLocaleString("en");
  if (!status.trouble) return status.is_loaded ? showConnection("live", "Live") : showConnection("loading", "Loading");
  const advice = "What you see may be out of date, and verdicts cannot be saved. This page keeps trying; " +
    "if it lasts, tell whoever runs Kafka.";
  showConnection("down", "No Kafka", `${status.trouble} ${advice}`);
}

async function poll() {
  try {
    const status = await (await ask("status")).json();
    showStatus(status);
    await Promise.all(followers.map((follower) => follower(status.stamp !== document.body.dataset.stamp)));
    document.body.dataset.stamp = status.stamp;
  } catch (error) {
    if (!(error instanceof Problem)) reportError(error);
    else if (error.status) showConnection("down", "Not connected", error.message);
    else showConnection("down", "Not connected", `${NO_SERVER} This page keeps trying. Is ccrwatch review running?`);
  }
  setTimeout(poll, POLL_MS);
}

export const isTyping = (element) => element.matches("select, textarea, input:not([type=checkbox], [type=radio])");

/** What a key does outside a field, by its name in lower case. Elements with `data-key` need no entry. */
export const keys = {};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const key = event.key.toLowerCase();
  if (isTyping(event.target)) {
    if (key === "escape") {
      event.preventDefault(); // it would empty a search
      event.target.blur();
    }
    return;
  }
  const marked = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (keys[key]) {
    if (keys[key](event) !== false) event.preventDefault();
  } else if (marked) {
    event.preventDefault();
    marked.matches("input") ? marked.focus() : marked.click();
  }
});

for (const button of document.querySelectorAll("[data-opens]")) {
  button.addEventListener("click", () => byId(button.dataset.opens).showModal());
}

byId("name")?.addEventListener("submit", (event) => {
  const name = event.target.elements.analyst.value.trim();
  document.cookie = `ccrwatch-analyst=${encodeURIComponent(name)}; max-age=31536000; path=/; samesite=lax`;
  document.querySelector(".analyst").textContent = name;
});

// A cookie holds the token now, so keep it out of the history and of copied addresses.
const address = new URL(location);
address.searchParams.delete("token");
history.replaceState(null, "", address);
setTimeout(poll, byId("trouble").hidden ? POLL_MS : 0);
