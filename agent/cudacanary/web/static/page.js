// Keeps the screen up to date, and sends what the user does. The server renders all HTML.
const VISIBLE_MS = 400, HIDDEN_MS = 5000, MESSAGE_MS = 4000;
const [screen, message, closed] = ["screen", "message", "closed"].map((id) => document.getElementById(id));
const tab = String(Math.random());
let shownRoute, version, timer, messageTimer, latestRequest = 0;

// An address from `cudacanary open` is #SECRET/route. The secret is kept for this port's other tabs, and taken out.
function route() {
  const [, secret, rest] = location.hash.match(/^#?([^/]*)(.*)$/s);
  if (secret) {
    localStorage.secret = secret;
    history.replaceState(null, "", "#" + (rest || "/"));
  }
  return rest || "/";
}

function request(path, options = {}) {
  return fetch(path, { ...options, headers: { Authorization: `Bearer ${localStorage.secret}` } });
}

async function refresh(force = false) {
  clearTimeout(timer);
  const number = ++latestRequest, wanted = route();
  const known = force || wanted !== shownRoute ? "" : version;
  try {
    const response = await request("/screen?" + new URLSearchParams({ route: wanted, tab, version: known }));
    if (response.status === 403) throw new Error("the secret is wrong");
    const answer = response.status === 200 ? await response.json() : null;
    if (number !== latestRequest) return;
    if (answer) {
      show(answer.html, wanted !== shownRoute);
      [shownRoute, version] = [wanted, answer.version];
    }
    closed.hidden = true;
  } catch {
    if (number !== latestRequest) return;
    closed.hidden = false;
  }
  screen.inert = !closed.hidden;
  // The port of a server that has ended may be taken by anyone, so only the user's return to the tab tries again.
  if (closed.hidden) timer = setTimeout(refresh, document.hidden ? HIDDEN_MS : VISIBLE_MS);
}

function show(html, isAnotherScreen) {
  const view = new DOMParser().parseFromString(html, "text/html").getElementById("view");
  const wanted = [...view.querySelectorAll("[data-focus]")].map((each) => each.id);
  const fresh = wanted.filter((id) => isAnotherScreen || !document.getElementById(id));
  document.title = view.dataset.title;
  document.documentElement.lang = view.lang;
  const icon = document.querySelector("link[rel=icon]");
  if (icon.getAttribute("href") !== view.dataset.icon) icon.href = view.dataset.icon;
  if (isAnotherScreen) {
    screen.replaceChildren(view);
    scrollTo(0, 0);
    if (shownRoute) screen.querySelector("h1").focus();
  } else {
    update(screen.firstChild, view);
  }
  if (fresh.length) document.getElementById(fresh.at(-1)).focus();
}

// Changes a node in place, so that the focus, typed text and unfolded parts stay as they are.
function update(node, model) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...model.getAttributeNames()])) {
    const value = model.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    value === null ? node.removeAttribute(name) : node.setAttribute(name, value);
  }
  const isLike = (one, other) => one.nodeName === other.nodeName && one.getAttribute?.("id") === other.getAttribute?.("id");
  let next = node.firstChild;
  for (const child of [...model.childNodes]) {
    let match = next;
    while (match && child.nodeType === Node.ELEMENT_NODE && child.hasAttribute("id") && !isLike(match, child)) match = match.nextSibling;
    if (match && isLike(match, child)) {
      while (next !== match) next = removed(next);
      update(match, child);
      next = match.nextSibling;
    } else {
      node.insertBefore(child, next);
    }
  }
  while (next) next = removed(next);
}

function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function tell(text, isError) {
  clearTimeout(messageTimer);
  message.textContent = text ?? "";
  message.className = isError ? "bad" : "";
  if (!isError) messageTimer = setTimeout(() => (message.textContent = ""), MESSAGE_MS);
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target, action = form.getAttribute("action"), body = new URLSearchParams(new FormData(form));
  if (action.startsWith("#")) return void (location.hash = `${action}?${body}`);
  if (document.body.ariaBusy) return;
  document.body.ariaBusy = "true";
  const answer = await request(action, { method: "POST", body }).then((response) => response.json()).catch(() => ({}));
  tell(answer.error ?? answer.done, Boolean(answer.error));
  if (answer.route && answer.route !== route()) location.hash = answer.route;
  else await refresh(true);
  document.body.ariaBusy = null;
});

document.addEventListener("click", ({ target }) => {
  if (target.dataset.fill) target.form.elements[target.dataset.fill].value = target.value;
  if (message.className) tell("");
});
addEventListener("hashchange", () => (message.className && tell(""), refresh()));
addEventListener("pageshow", () => refresh(true));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("pagehide", () => {
  clearTimeout(timer);
  latestRequest++;
  request("/leave", { method: "POST", body: new URLSearchParams({ tab }), keepalive: true });
});
