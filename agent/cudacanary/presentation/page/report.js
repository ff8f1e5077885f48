for (const button of document.querySelectorAll(".commands button")) {
  button.addEventListener("click", async () => {
    const commands = button.previousElementSibling;
    try {
      await navigator.clipboard.writeText(commands.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(commands);
      button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}
