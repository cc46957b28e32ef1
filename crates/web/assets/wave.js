// Keeps a page up to date, and adds a few keys. Every page works without it.

/** @param {string} selector */
const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

/** @param {Node} node */
const idOf = (node) => (node instanceof Element ? node.id : "");

/**
 * Makes `old` like `fresh` in place, so that focus, scrolling, typed text and opened details all stay.
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const spare = [...old.childNodes];
  const kept = [...fresh.childNodes].map((child) => {
    const place = spare.findIndex((node) => node.nodeName === child.nodeName && idOf(node) === idOf(child));
    if (place < 0) return child;
    const [match] = spare.splice(place, 1);
    morph(match, child);
    return match;
  });
  spare.forEach((node) => node.remove());
  let next = old.firstChild;
  for (const node of kept) {
    if (node === next) next = node.nextSibling;
    else old.insertBefore(node, next);
  }
}

/** @param {string} url */
async function get(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

/** What a person is reading at a gate never changes under them. It is marked as out of date instead. */
async function refresh() {
  const [gate] = all("[data-question]");
  if (gate) {
    /** @type {{questions: {digest: string}[]}} */
    const { questions } = JSON.parse(await get(gate.dataset.run ?? ""));
    const isOpen = questions.some(({ digest }) => digest === gate.dataset.question);
    all("#stale")[0].hidden = isOpen;
    all("fieldset")[0].toggleAttribute("disabled", !isOpen);
    return;
  }
  const fresh = new DOMParser().parseFromString(await get(location.href), "text/html");
  document.title = fresh.title;
  morph(all("main")[0], fresh.getElementsByTagName("main")[0]);
}

let revealed = "";

/** Scrolls a large graph to where the run stands. Until that changes, the reader's own scrolling stays. */
function reveal() {
  const [[drawing], step] = [all(".drawing"), all(".graph :is(.busy, .asks, .bad)").at(-1)];
  if (!step || step.textContent === revealed) return;
  revealed = step.textContent ?? "";
  const [frame, box] = [drawing.getBoundingClientRect(), step.getBoundingClientRect()];
  drawing.scrollBy(box.x - frame.x - (frame.width - box.width) / 2, box.y - frame.y - (frame.height - box.height) / 2);
}

/** @param {string} source */
async function follow(source) {
  const { dataset } = document.body;
  try {
    const beat = await get(source);
    if (beat !== dataset.beat) await refresh();
    dataset.beat = beat;
    reveal();
    all("#offline")[0].hidden = true;
  } catch {
    all("#offline")[0].hidden = false;
  }
  setTimeout(follow, document.hidden ? 5000 : 700, source);
}

if (document.body.dataset.pulse) follow(document.body.dataset.pulse);

// A second click would be refused as out of date, and hide that the first went through.
document.addEventListener("submit", ({ target }) => {
  if (target instanceof HTMLFormElement && target.method === "post") target.inert = true;
});

document.defaultView?.addEventListener("pageshow", () => all("form").forEach((form) => (form.inert = false)));

document.addEventListener("keydown", (event) => {
  const focused = document.activeElement;
  if (event.ctrlKey || event.metaKey || event.altKey || focused?.matches("input, textarea, select")) return;
  const stops = all("[data-stop]");
  const place = stops.findIndex((stop) => stop === focused);
  /** @type {Record<string, HTMLElement | undefined>} */
  const targets = { j: stops[place + 1], k: stops[place - 1], "/": all("[type=search]")[0], a: all("#decide")[0] };
  if (!targets[event.key]) return;
  event.preventDefault();
  targets[event.key]?.focus();
});
