// Keeps a page marked data-live up to date, but never while someone is filling in a form on it.
const REFRESH_MILLISECONDS = 3000;
const main = document.querySelector("main[data-live]");
let shown = main?.innerHTML;
let edited = false;

function inUse() {
  return edited || main.querySelector("details[open], input:focus, select:focus, button:hover");
}

async function refresh() {
  if (!document.hidden && !inUse()) {
    // Built from its parts, because fetch refuses an address that has a password in it.
    const response = await fetch(location.origin + location.pathname + location.search).catch(() => null);
    document.getElementById("stale").hidden = Boolean(response?.ok);
    if (response?.ok) {
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
      if (fresh.innerHTML !== shown && !inUse()) {
        shown = fresh.innerHTML;
        main.replaceChildren(...fresh.childNodes);
      }
    }
  }
  setTimeout(refresh, REFRESH_MILLISECONDS);
}

if (main) {
  main.addEventListener("input", (event) => (edited ||= Boolean(event.target.closest(".filters"))));
  setTimeout(refresh, REFRESH_MILLISECONDS);
}
