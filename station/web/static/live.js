// Keeps pages up to date. Cards never move: new sightings wait behind a button.
const REFRESH_MILLISECONDS = 3000;
const main = document.querySelector("main");
const seen = new Map([...main.querySelectorAll(".card")].map((card) => [card.id, signature(card)]));
let shown = main.innerHTML;
let turn = 0;

function signature(card) {
  return card.textContent + card.querySelector("[name=visit]").value + card.querySelectorAll("img").length;
}

export function tell(text) {
  Object.assign(document.getElementById("stale"), { textContent: text, hidden: !text });
}

// Built from its parts, because fetch refuses an address that has a password in it.
export async function request(path, options) {
  const response = await fetch(location.origin + path, options).catch(() => null);
  const page = new DOMParser().parseFromString((await response?.text()) ?? "", "text/html");
  if (response?.ok) tell("");
  else if (response?.status === 401) tell("The password has changed: reload this page.");
  else if (response) tell([...page.querySelectorAll(".warning")].at(-1)?.textContent ?? page.body.textContent);
  else tell("The station does not answer, so this page is out of date.");
  return response?.ok ? page : null;
}

export async function refreshCards() {
  const query = new URLSearchParams(location.search);
  query.set("shown", [...seen.keys()].map((id) => id.slice(1)).join(" "));
  if (main.dataset.last) query.set("last", main.dataset.last);
  const mine = ++turn;
  const page = await request(`/cards?${query}`);
  if (!page || mine !== turn) return;
  const newer = page.getElementById("newer").textContent;
  if (newer && !seen.size) return location.reload();
  if (main.dataset.last) document.getElementById("newer").textContent = newer;
  const warnings = [...page.querySelectorAll("#warnings .warning")].map((one) => one.textContent);
  tell(warnings.filter((text) => !document.getElementById("warnings").textContent.includes(text)).join(" "));
  for (const card of main.querySelectorAll(".card")) {
    const fresh = page.getElementById(card.id);
    if (!fresh) {
      card.classList.add("cleared");
      card.querySelector(".picture").textContent = "Deleted";
    } else if (signature(fresh) !== seen.get(card.id) && !card.querySelector(":checked")) {
      // A ticked one stays as it was seen, so that an answer to it cannot overwrite someone else's.
      seen.set(card.id, signature(fresh));
      const hadFocus = card.contains(document.activeElement);
      card.className = fresh.className;
      card.replaceChildren(...fresh.childNodes);
      if (hadFocus) card.focus({ preventScroll: true });
    }
  }
}

async function refreshPage() {
  const fresh = (await request(location.pathname + location.search))?.querySelector("main");
  if (!fresh || fresh.innerHTML === shown) return;
  const isTyped = [...main.querySelectorAll("input")].some((input) => input.value !== input.defaultValue);
  if (isTyped || main.querySelector("details[open]:hover, input:focus, select:focus, button:hover")) {
    return tell("This page has news, which waits until you have finished with its form.");
  }
  shown = fresh.innerHTML;
  main.replaceChildren(...fresh.childNodes);
}

async function keepRefreshing(refresh) {
  while (refresh) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MILLISECONDS));
    if (!document.hidden) await refresh();
  }
}

keepRefreshing("cards" in main.dataset ? refreshCards : "live" in main.dataset ? refreshPage : null);
