// Labelling without leaving the page, by touch or by keys.
import { refreshCards, request } from "./live.js";

const bar = document.getElementById("labels");
const cards = [...document.querySelectorAll(".card")];
const boxOf = (card) => card.querySelector("[type=checkbox]");
const ticked = () => cards.filter((card) => boxOf(card).checked);
let sending = Promise.resolve();

function showBar() {
  if (!bar) return;
  bar.classList.toggle("open", ticked().length > 0);
  document.getElementById("ticked").textContent = `${ticked().length} ticked`;
  // On a phone the bar may cover the very cards that it is about.
  const pictures = ticked().flatMap((card) => card.querySelector("img")?.cloneNode() ?? []);
  document.getElementById("chosen").replaceChildren(...pictures.slice(0, 2));
}

function send(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  body.set("in_place", "");
  const path = form.getAttribute("action");
  if (form === bar) bar.reset();
  showBar();
  // In order, so that quick keys cannot overtake each other.
  sending = sending.then(async () => {
    const page = await request(path, { method: "POST", body });
    if (!page) return;
    document.getElementById("toast").replaceWith(page.getElementById("toast"));
    await refreshCards();
  });
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  // A typed name may be a new species, which a page of its own asks about.
  if (cards.length && "inPlace" in form.dataset && !(form.typed?.value && "leaves" in event.submitter.dataset)) {
    event.preventDefault();
    send(form, event.submitter);
  }
});

document.addEventListener("change", showBar);

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-tick]");
  for (const box of button?.form.elements ?? []) {
    if (box.type === "checkbox" && !box.disabled) box.checked = button.dataset.tick === "all";
  }
  showBar();
  const link = event.target.closest("[data-zoom]");
  if (link) {
    event.preventDefault();
    document.querySelector("#zoom img").src = link.querySelector("img").src;
    document.getElementById("zoom").showModal();
  }
});

document.addEventListener("keydown", (event) => {
  if (!bar || !cards.length || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input:not([type=checkbox]), select")) return;
  const index = cards.indexOf(event.target.closest(".card"));
  const across = cards.filter((card) => card.offsetTop === cards[0].offsetTop).length;
  const step = { ArrowRight: 1, ArrowLeft: -1, ArrowDown: across, ArrowUp: -across }[event.key];
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const target = document.querySelector(`#dock [data-key="${CSS.escape(key)}"]`);
  if (step) {
    cards[index < 0 ? 0 : index + step]?.focus();
  } else if (key === " " && event.target === cards[index]) {
    boxOf(cards[index]).click();
  } else if (key === "z") {
    sending.then(() => document.querySelector("#toast button")?.click());
  } else if (target?.dataset.tick) {
    target.click();
  } else if (target) {
    // With none ticked, a key labels the card in focus and moves on.
    const isAlone = !ticked().length && index >= 0;
    if (isAlone) boxOf(cards[index]).click();
    if (key === "/") target.focus();
    else if (ticked().length) target.click();
    if (isAlone && key !== "/") cards[index + 1]?.focus();
  } else {
    return;
  }
  event.preventDefault();
});

showBar();
