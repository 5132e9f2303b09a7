// Keeps a page up to date, and sends its buttons to the API. All markup comes from the server, escaped.
"use strict";

const byId = (id) => document.getElementById(id);
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const pause = (ms) => new Promise((wake) => setTimeout(wake, ms));
const post = (path, body) =>
  fetch(path, { method: "POST", headers: { "content-type": "application/json", "x-loopd-dashboard": "1" }, body });

// Makes `old` like `fresh` in place, so that focus, typed text, scrolling and open details survive.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (fresh.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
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

let isRefreshing = false;
let isStale = false;

async function refresh() {
  isStale = true;
  if (isRefreshing || document.hidden) return;
  isRefreshing = true;
  while (isStale) {
    isStale = false;
    try {
      const url = new URL(location);
      url.searchParams.set("have", byId("diff")?.dataset.version ?? "");
      const response = await fetch(url);
      if (response.status === 401) return location.reload();
      const fresh = parse(await response.text());
      // A run that was a skip may have folded into the one before it.
      if (response.ok || response.status === 404) {
        document.title = fresh.title;
        const focused = document.activeElement;
        for (const id of ["top", "main"]) morph(byId(id), fresh.getElementById(id));
        if (!focused.isConnected) byId("main").focus({ preventScroll: true });
      }
      byId("offline").hidden = response.status < 500;
      follow();
    } catch {
      byId("offline").hidden = false;
    }
    await pause(300);
  }
  isRefreshing = false;
}

// A browser has only six connections for a host, so a hidden tab gives its stream up.
let stream;
function listen() {
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource("/v1/stream");
  for (const name of ["fleet", "run", "routine", "error"]) stream.addEventListener(name, refresh);
}

const MAX_PIECES_TEXT = 2e6;
let isFollowing = false;

async function follow() {
  const log = byId("log");
  if (!log || isFollowing) return;
  isFollowing = true;
  try {
    for (let last = log.lastElementChild; last && !document.hidden; last = log.lastElementChild) {
      const response = await fetch(`${log.dataset.source}?offset=${last.dataset.next}`);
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
  } finally {
    isFollowing = false;
  }
}

let toastTimer;
function toast(text, isBad) {
  const box = byId("toast");
  box.textContent = text ?? "";
  box.className = isBad ? "bad" : "";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.textContent = ""), isBad ? 20000 : 5000);
}

const fields = (form) => JSON.stringify(Object.fromEntries(new FormData(form)));

// Returns whether the daemon took it.
async function act(source, body) {
  const { post: path, confirm: question, done } = source.dataset;
  if (source.ariaBusy || (question && !confirm(question))) return false;
  source.ariaBusy = "true";
  try {
    const response = await post(path, body);
    const reply = await response.json();
    if (response.ok) toast([reply.text ?? done, ...(reply.warnings ?? [])].filter(Boolean).join("; "));
    else toast([reply.error.message, reply.error.fix].filter(Boolean).join("; "), true);
    return response.ok;
  } catch {
    toast("loopd did not answer", true);
    return false;
  } finally {
    source.ariaBusy = null;
    refresh();
  }
}

let previews = 0;
async function preview() {
  const [form, turn] = [byId("line"), ++previews];
  localStorage.dir = form.elements.dir.value;
  await pause(250);
  if (turn !== previews) return;
  const html = form.elements.line.value.trim() && (await (await post("/preview", fields(form))).text());
  if (turn === previews) byId("preview").replaceChildren(...parse(html).body.childNodes);
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-post]");
  if (button) act(button, button.dataset.body);
  if (target.id === "toast") toast("");
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.post) return;
  event.preventDefault();
  if (!(await act(form, fields(form)))) return;
  form.elements[0].value = "";
  if (form.id === "line") preview();
});

document.addEventListener("input", ({ target }) => {
  if (target.form?.id === "line") preview();
  if (target.form?.id === "search") {
    history.replaceState(null, "", target.value ? `?q=${encodeURIComponent(target.value)}` : "/");
    refresh();
  }
});

document.addEventListener("keydown", (event) => {
  const { key, target, ctrlKey, metaKey } = event;
  if (key === "Enter" && (ctrlKey || metaKey)) target.form?.requestSubmit();
  if (key === "/" && !target.matches("input, textarea") && byId("search")) {
    event.preventDefault();
    byId("search").elements.q.focus();
  }
});

document.addEventListener("visibilitychange", listen);
// Times such as "in 5m" move on with no event.
setInterval(refresh, 5000);
if (byId("line")) byId("line").elements.dir.value ||= localStorage.dir ?? "";
byId("log")?.scrollTo(0, byId("log").scrollHeight);
listen();
