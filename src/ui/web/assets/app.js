// Keeps a page up to date, and sends its buttons to the API. All markup comes from the server, escaped.
"use strict";

const ANSWER_MS = 4000;
const DOUBLE_CLICK_MS = 800;

const byId = (id) => document.getElementById(id);
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const pause = (ms) => new Promise((wake) => setTimeout(wake, ms));
const get = (path) => fetch(path, { signal: AbortSignal.timeout(60000) });
const send = (path, body, method = "POST") =>
  fetch(path, { method, headers: { "content-type": "application/json", "x-loopd-dashboard": "1" }, body: JSON.stringify(body) });

// Makes `old` like `fresh` in place, so that focus, typed text, scrolling and open details survive.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (fresh.hasAttribute("data-keep") && old.dataset.load === fresh.dataset.load) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

function morphChildren(old, fresh) {
  const wanted = new Set([...fresh.children].map((child) => child.id));
  [...old.children].filter((child) => child.id && !wanted.has(child.id)).forEach((child) => child.remove());
  let at = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const named = child.id && byId(child.id);
    const isLike = at && !child.id && !at.id && at.nodeName === child.nodeName;
    const match = named?.parentNode === old ? named : isLike ? at : null;
    // Only what has no name is dropped on the way: moving a named element would take its focus.
    while (match && at && at !== match && !at.id) [at] = [at.nextSibling, at.remove()];
    if (match && match === at) at = at.nextSibling;
    else old.insertBefore(match ?? child, at);
    if (match) morph(match, child);
  }
  while (at) [at] = [at.nextSibling, at.remove()];
}

// The page holds still under a finger, and for as long as a click may be the first of two. So a click lands on what was seen.
let stillUntil = 0;
const holdStill = (ms) => (stillUntil = Date.now() + ms);

// A word that is being typed outlasts its form, which goes while the run cannot be told.
let draft = "";

async function update(change) {
  while (Date.now() < stillUntil) await pause(40);
  const focused = document.activeElement;
  const place = focused.closest("li, tr, article");
  const neighbour = place?.nextElementSibling ?? place?.previousElementSibling;
  draft = byId("tell")?.elements.text.value ?? draft;
  change();
  if (byId("tell")) byId("tell").elements.text.value ||= draft;
  if (document.activeElement !== focused && focused !== document.body) {
    // Never a button of the next item, which a second press of the key would then act on.
    const nearby = [place, neighbour].find((it) => it?.isConnected)?.querySelector("a");
    (focused.isConnected ? focused : (byId(focused.id) ?? nearby ?? byId("main"))).focus({ preventScroll: true });
  }
  document.querySelectorAll("details[open] > [data-load]").forEach(load);
}

let freshAt = new Date();
function markStale(isStale) {
  if (!isStale) freshAt = new Date();
  byId("offline").querySelector("time").textContent = freshAt.toLocaleTimeString();
  byId("offline").hidden = !isStale;
  document.body.classList.toggle("stale", isStale);
}

async function fetchPage() {
  const began = Date.now();
  const slow = setTimeout(markStale, ANSWER_MS, true);
  try {
    const url = new URL(location);
    url.searchParams.set("have", [...document.querySelectorAll("[data-version]")].map((it) => it.dataset.version));
    const response = await get(url);
    if (response.status === 401) return location.reload();
    const fresh = parse(await response.text());
    // A run that was a skip may have folded into the one before it.
    const isPage = (response.ok || response.status === 404) && fresh.getElementById("main");
    clearTimeout(slow);
    if (isPage) {
      await update(() => {
        document.title = fresh.title;
        for (const id of ["top", "main"]) morph(byId(id), fresh.getElementById(id));
      });
      if (stream?.readyState === EventSource.CLOSED) listen();
      follow();
      followDiff();
    }
    markStale(!isPage);
  } catch {
    clearTimeout(slow);
    markStale(true);
  }
  // A page that is slow to make is asked for less often.
  restUntil = Date.now() + Math.min(Math.max(250, Date.now() - began), 2000);
}

let restUntil = 0;
let current = Promise.resolve();
let next = null;

// Resolves once the page is as of now or later.
function refresh(isUrgent) {
  if (document.hidden) return Promise.resolve();
  if (isUrgent === true) restUntil = 0;
  return (next ??= current = current.then(async () => {
    while (Date.now() < restUntil) await pause(40);
    next = null;
    await fetchPage();
  }));
}

// A browser has only six connections for a host, so a hidden tab gives its stream up.
let stream;
function listen() {
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource("/v1/stream");
  for (const name of ["fleet", "run", "routine", "error"]) stream.addEventListener(name, refresh);
}

async function load(box) {
  if (box.dataset.isLoaded) return;
  box.dataset.isLoaded = "true";
  try {
    const response = await get(box.dataset.load);
    if (!response.ok) throw new Error();
    box.replaceChildren(...parse(await response.text()).body.childNodes);
  } catch {
    box.textContent = "loopd did not answer.";
    delete box.dataset.isLoaded;
  }
}

let isReadingDiff = false;

async function followDiff() {
  const isBehind = () => byId("diff") && ("live" in byId("diff").dataset || byId("diff").dataset.wanted !== byId("files").dataset.shown);
  if (isReadingDiff) return;
  isReadingDiff = true;
  try {
    while (isBehind() && !document.hidden) {
      const [began, files, { wanted }] = [Date.now(), byId("files"), byId("diff").dataset];
      const response = await get(files.dataset.source);
      if (!response.ok) break;
      const fresh = parse(await response.text()).body;
      await update(() => morphChildren(files, fresh));
      files.dataset.shown = wanted;
      // It shares the disk with the agent.
      await pause(Math.max(1000, 4 * (Date.now() - began)));
    }
  } catch {
    // As for the transcript.
  } finally {
    isReadingDiff = false;
  }
}

const MAX_PIECES_TEXT = 2e6;
let isFollowing = false;

async function follow() {
  const log = byId("log");
  if (!log || isFollowing) return;
  isFollowing = true;
  try {
    for (let last = log.lastElementChild; last && !document.hidden; last = log.lastElementChild) {
      const response = await get(`${log.dataset.source}?offset=${last.dataset.next}`);
      if (!response.ok) break;
      const piece = parse(await response.text()).querySelector(".piece");
      const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
      if (piece.children.length) log.append(piece);
      else last.dataset.next = piece.dataset.next;
      while (log.children.length > 1 && log.textContent.length > MAX_PIECES_TEXT) log.firstElementChild.remove();
      if (isAtEnd) log.scrollTop = log.scrollHeight;
      if ("ended" in piece.dataset) break;
      await pause("more" in piece.dataset ? 50 : 500);
    }
  } catch {
    // The next update of the page says so, and tries again.
  } finally {
    isFollowing = false;
  }
}

let toastTimer;
// A refusal stays until it is pressed, or something else is done.
function toast(text, tone = "") {
  const box = byId("toast");
  box.textContent = text ?? "";
  box.className = tone;
  clearTimeout(toastTimer);
  if (tone !== "bad") toastTimer = setTimeout(() => (box.textContent = ""), tone ? 15000 : 6000);
}

function fields(form) {
  const all = JSON.parse(form.dataset.body || "{}");
  for (const field of form.elements) {
    if (!field.name || (field.type === "checkbox" ? !field.checked : !field.value.trim())) continue;
    all[field.name] = "number" in field.dataset ? Number(field.value) : field.type === "checkbox" || field.value;
  }
  return all;
}

async function tell(button, reply, isEmpty) {
  const { told, done, doneEmpty } = button.dataset;
  if (!told) return [[(isEmpty && doneEmpty) || done || reply.text, ...(reply.warnings ?? [])].filter(Boolean).join("; ")];
  const { text, is_wary: isWary } = await (await send(`/told/${told}`, reply)).json();
  return [text, isWary ? "wary" : ""];
}

// The button is spent until the page shows what came of it.
async function act(button, body, whenTaken) {
  const { post: path, method, then, onConflict, confirmEmpty, confirmTyped } = button.dataset;
  const isEmpty = !button.form?.elements.text?.value.trim();
  const question = button.dataset.confirm || (isEmpty ? confirmEmpty : confirmTyped);
  if (button.ariaBusy || (question && !confirm(question))) return;
  button.ariaBusy = "true";
  holdStill(question ? 0 : DOUBLE_CLICK_MS);
  toast("");
  let said = ["loopd did not answer, so this may or may not have been done", "bad"];
  let target;
  let isTaken = false;
  try {
    const response = await send(path, body, method);
    const reply = await response.json();
    isTaken = response.ok;
    said = isTaken ? await tell(button, reply, isEmpty) : [[reply.error.message, reply.error.fix].filter(Boolean).join("; "), "bad"];
    target = isTaken ? then : response.status === 409 && onConflict;
  } catch {
    // It is said above.
  }
  if (isTaken) isEdited = false;
  if (target && new URL(target, location).pathname !== location.pathname) {
    sessionStorage.said = JSON.stringify(said);
    return location.assign(target);
  }
  toast(...said);
  if (isTaken) whenTaken?.();
  await Promise.race([refresh(true), pause(ANSWER_MS)]);
  button.ariaBusy = null;
}

let previews = 0;
async function preview(form) {
  const turn = ++previews;
  await pause(250);
  if (turn !== previews) return;
  const body = fields(form);
  const ask = async () => (await send(form.dataset.preview, form.id === "line" ? body : { text: body.text })).text();
  const html = form.id === "line" && !body.line ? "" : await ask().catch(() => "");
  if (turn === previews) byId("preview").replaceChildren(...parse(html).body.childNodes);
}

document.addEventListener("pointerdown", () => holdStill(2000));
for (const name of ["pointerup", "pointercancel"]) document.addEventListener(name, () => holdStill(30));

document.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-post]");
  if (event.target.id === "toast") toast("");
  if (button && (event.detail > 1 || button.ariaBusy)) {
    holdStill(DOUBLE_CLICK_MS);
    return event.preventDefault();
  }
  if (!button || (button.form && button.type === "submit")) return;
  act(button, { ...JSON.parse(button.dataset.body || "{}"), into: button.dataset.into || undefined });
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  const button = event.submitter ?? form.querySelector("button[data-post]:not([type=button])");
  if (form.method === "post") return;
  event.preventDefault();
  const sent = form.elements[0].value;
  if (!button) return;
  act(button, fields(form), () => {
    if (form.elements[0].type !== "hidden" && form.elements[0].value === sent) form.elements[0].value = "";
    if (form.dataset.preview) preview(form);
  });
});

let isEdited = false;
document.addEventListener("input", ({ target: { form, value } }) => {
  if (form?.dataset.preview) preview(form);
  if (form?.id === "editor") isEdited = true;
  if (form?.id === "line") localStorage.dir = form.elements.dir.value;
  if (form?.id !== "search") return;
  const url = new URL(location);
  url.searchParams.set("q", value);
  url.searchParams.delete("page");
  history.replaceState(null, "", url);
  refresh(true);
});

document.addEventListener("keydown", (event) => {
  const { key, target, ctrlKey, metaKey, repeat } = event;
  if (repeat && target.matches("button") && key !== "Tab") event.preventDefault();
  if (key === "Enter" && (ctrlKey || metaKey)) target.form?.requestSubmit();
  if (key === "Escape") toast("");
  if (key === "/" && !target.matches("input, textarea") && byId("search")) {
    event.preventDefault();
    byId("search").elements.q.focus();
  }
});

document.addEventListener("toggle", ({ target }) => target.open && target.querySelectorAll(":scope > [data-load]").forEach(load), true);
document.addEventListener("visibilitychange", listen);
window.addEventListener("beforeunload", (event) => isEdited && event.preventDefault());
// Times such as "in 5m" move on with no event, and a daemon that hangs sends none.
setInterval(refresh, 4000);
if (byId("line")) byId("line").elements.dir.value ||= localStorage.dir ?? "";
if (byId("editor")) preview(byId("editor"));
if (sessionStorage.said) toast(...JSON.parse(sessionStorage.said));
sessionStorage.removeItem("said");
byId("log")?.scrollTo(0, byId("log").scrollHeight);
listen();
