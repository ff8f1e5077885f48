// A Copy button copies the text just before it.
document.addEventListener("click", async ({ target: button }) => {
  if (!button.matches("[data-copy]")) return;
  const source = button.previousElementSibling;
  const label = (button.dataset.label ??= button.textContent);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = button.dataset.done;
  } catch {
    getSelection().selectAllChildren(source);
    button.textContent = document.execCommand("copy") ? button.dataset.done : button.dataset.byHand;
  }
  setTimeout(() => (button.textContent = label), 2000);
});
