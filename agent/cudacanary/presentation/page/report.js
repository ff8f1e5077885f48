for (const button of document.querySelectorAll(".commands button")) {
  const label = button.textContent;
  button.addEventListener("click", async () => {
    const commands = button.previousElementSibling;
    try {
      await navigator.clipboard.writeText(commands.textContent);
      button.textContent = button.dataset.done;
    } catch {
      getSelection().selectAllChildren(commands);
      button.textContent = document.execCommand("copy") ? button.dataset.done : button.dataset.byHand;
    }
    setTimeout(() => (button.textContent = label), 2000);
  });
}
