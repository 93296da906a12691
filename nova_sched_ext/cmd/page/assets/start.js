// Draws what the address asks for, and connects the controls to the address.

const TYPING_PAUSE_MS = 150;

/** Only what has changed is drawn again. */
function showAddress() {
  const address = parseAddress(location.hash);
  const stage = (address.stage === 'after' && stages[1]) || stages[0];
  const wanted = {
    stage,
    view: Object.hasOwn(VIEW_NAMES, address.view) ? address.view : 'fullest',
    query: address.q ?? '',
    host: stage.hostsByName.get(address.host) ?? null,
  };
  const differs = new Set(Object.keys(wanted).filter((key) => wanted[key] !== shown[key]));
  Object.assign(shown, wanted);
  if (differs.has('stage')) showStage(stages.indexOf(stage));
  if (differs.has('stage') || differs.has('view')) {
    document.querySelector(`[name=view][value=${shown.view}]`).checked = true;
    paintMap();
  }
  if (differs.has('stage') || differs.has('query')) {
    if (byId('search').value !== shown.query) byId('search').value = shown.query;
    search();
  }
  if (!shown.host) byId('host').close();
  else if (differs.has('host') || differs.has('query')) openHost(shown.host);
}

function showStage(index) {
  if (!tiles.length) drawMap();
  for (const block of document.querySelectorAll('[data-stage]')) {
    block.hidden = Number(block.dataset.stage) !== index;
  }
  for (const label of document.querySelectorAll('main .stage-name')) {
    label.textContent = stageName();
  }
  if (data.plan) {
    document.querySelector(`[name=stage][value="${index}"]`).checked = true;
    drawPlan();
  }
  drawLosses();
  drawGroups();
  drawFindings();
}

/** Typing makes one entry in the history, however many keys it takes. */
function searchAsTyped() {
  clearTimeout(pendingSearch);
  const q = byId('search').value;
  go({q}, {replace: Boolean(q && shown.query)});
}

let pendingSearch;
showAddress();
// After a reload the browser knows better where the reader was.
if (!history.state) byId(parseAddress(location.hash).section)?.scrollIntoView();
history.replaceState({}, '');

window.addEventListener('popstate', showAddress);
document.addEventListener('click', followLink);
byId('stages')?.addEventListener('change', ({target}) => go({stage: target.value === '1' && 'after'}));
byId('views').addEventListener('change', ({target}) => go({view: target.value}));

byId('search').addEventListener('input', () => {
  clearTimeout(pendingSearch);
  pendingSearch = setTimeout(searchAsTyped, TYPING_PAUSE_MS);
});
byId('search').addEventListener('keydown', (event) => {
  if (event.key !== 'Enter') return;
  // Otherwise the same key would go on to press the panel's Close button.
  event.preventDefault();
  searchAsTyped();
  const best = byId('results').querySelector('a[href*="host="]');
  if (shown.matches?.size === 1) best?.click();
  else best?.focus();
});
document.addEventListener('keydown', (event) => {
  if (event.key === '/' && event.target !== byId('search') && !shown.host) {
    event.preventDefault();
    byId('search').focus();
    byId('search').select();
  }
});

// Whoever approves a plan on paper must see every move.
window.addEventListener('beforeprint', () => data.plan && drawMoves(Infinity));
window.addEventListener('afterprint', () => data.plan && drawMoves());

byId('host').addEventListener('cancel', (event) => {
  event.preventDefault();
  go({host: null});
});
// A browser may close the panel on Esc without asking first.
byId('host').addEventListener('close', () => {
  if (shown.host && !byId('host').open) go({host: null});
});

// The dialog itself is the target only of a click beside its content. A drag
// that ends there, or the second click of a double click, closes nothing.
let pressedBeside = false;
byId('host').addEventListener('mousedown', ({target}) => {
  pressedBeside = target === byId('host');
});
byId('host').addEventListener('click', (event) => {
  if (event.detail > 1) {
    event.preventDefault();
    event.stopPropagation();
  } else if (pressedBeside && event.target === byId('host')) {
    go({host: null});
  }
}, {capture: true});
