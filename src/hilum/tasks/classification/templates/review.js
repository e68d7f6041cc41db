const form = document.querySelector("form");

// Names of models, folds and layers hold no quotes, so single quotes keep the JSON one word.
function showChoice() {
  const layers = Object.fromEntries(new FormData(form));
  const patch = JSON.stringify({ spec: { classification: { layers } } });
  const endings = {
    patch: `--patch '${patch}'`,
    run: `--set 'classification.layers=${JSON.stringify(layers)}'`,
  };
  for (const [id, ending] of Object.entries(endings)) {
    const command = document.getElementById(id);
    command.textContent = `${command.dataset.start} ${ending}`;
  }
  for (const radio of form.elements) {
    const column = radio.closest("table").querySelectorAll("col")[radio.closest("th").cellIndex];
    column.classList.toggle("picked", radio.checked);
  }
}

form.addEventListener("click", (event) => {
  const cell = event.target.closest("td, th");
  const radio = cell?.closest("table").rows[0].cells[cell.cellIndex].querySelector("input");
  if (radio) radio.checked = true;
  showChoice();
});
form.addEventListener("change", showChoice);
window.addEventListener("pageshow", showChoice);
document.getElementById("size").addEventListener("input", (event) => {
  form.style.setProperty("--side", `${event.target.value}px`);
});
