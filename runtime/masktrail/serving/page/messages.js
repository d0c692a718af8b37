// Text on the page. It goes in by textContent alone, so users' text is never markup.

let timer;

// Unchanged text is left alone, which spares a layout and keeps a selection.
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function toast(text, { error = false } = {}) {
  const element = document.querySelector("#toast");
  write(element, text);
  element.hidden = false;
  element.classList.toggle("error", error);
  clearTimeout(timer);
  timer = setTimeout(() => (element.hidden = true), error ? 8000 : 3000);
}
