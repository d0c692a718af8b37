// A passing message at the foot of the page.

const element = document.querySelector("#toast");
let timer;

export function toast(text, { error = false } = {}) {
  Object.assign(element, { textContent: text, hidden: false });
  element.classList.toggle("error", error);
  clearTimeout(timer);
  timer = setTimeout(() => (element.hidden = true), error ? 8000 : 3000);
}
