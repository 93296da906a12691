// Draws the page and connects its controls.

const TYPING_PAUSE_MS = 150;

function showStage(index) {
  shown.stage = stages[index];
  for (const block of document.querySelectorAll('[data-stage]')) {
    block.hidden = Number(block.dataset.stage) !== index;
  }
  for (const label of document.querySelectorAll('main .stage-name')) {
    label.textContent = stageName();
  }
  paintMap();
  search();
  drawLosses();
  drawGroups();
  drawFindings();
}

drawMap();
showStage(0);
if (data.plan) drawPlan();

byId('stages')?.addEventListener('change', ({target}) => showStage(Number(target.value)));
byId('views').addEventListener('change', ({target}) => {
  shown.view = target.value;
  paintMap();
});

let pendingSearch;
byId('search').addEventListener('input', () => {
  clearTimeout(pendingSearch);
  pendingSearch = setTimeout(search, TYPING_PAUSE_MS);
});
document.addEventListener('keydown', (event) => {
  if (event.key === '/' && event.target !== byId('search') && !byId('host').open) {
    event.preventDefault();
    byId('search').focus();
  }
});

// The dialog itself is the target only of a click beside its content.
byId('host').addEventListener('click', ({target}) => {
  if (target === byId('host')) target.close();
});
