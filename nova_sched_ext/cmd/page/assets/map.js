// The map of zones, racks and hosts.

// Above this many, a host is a small square without its name.
const MOST_NAMED_HOSTS = 120;
const VIEW_NAMES = {
  fullest: 'Fullest resource', cpu: 'CPU', memory: 'Memory', disk: 'Disk', devices: 'Devices',
  ...(document.querySelector('[name=view][value=busy]') && {busy: 'Measured peak of shared CPUs'}),
};

const dense = data.hosts.length > MOST_NAMED_HOSTS;
/** In the order of the map. */
const tiles = [];
const hostOfTile = (tile) => shown.stage.hosts[tile.dataset.position];
let tabStop = null;

function drawMap() {
  const zones = sortedEntries(groupBy(shown.stage.hosts, (host) => host.zone));
  const map = byId('zones');
  map.classList.toggle('dense', dense);
  fill(map, zones.length ? zones.map(drawZone) : el('p.panel', 'This cloud has no hosts.'));
  tabStop = tiles[0];
  if (tabStop) tabStop.tabIndex = 0;
  map.addEventListener('click', (event) => {
    const tile = event.target.closest('.host');
    if (tile) go({host: hostOfTile(tile).name});
  });
  map.addEventListener('keydown', moveFocus);
  map.addEventListener('focusin', ({target}) => {
    // Thousands of hosts share one stop of the Tab key.
    if (dense && target.matches('.host')) {
      tabStop.tabIndex = -1;
      tabStop = target;
      tabStop.tabIndex = 0;
      // A small square has no room for its name.
      byId('focused').textContent = target.title;
    }
  });
  map.addEventListener('focusout', () => fill(byId('focused')));
}

function drawZone([zone, hosts]) {
  const racks = sortedEntries(groupBy(hosts, (host) => host.racks[0] ?? ''));
  return el('div.zone',
    el('h3', 'Zone ', el('span', zone), ' ', el('small', counted(hosts.length, 'host'))),
    el('div.racks', racks.map(drawRack)));
}

function drawRack([rack, hosts]) {
  const own = hosts.sort((a, b) => inOrder(a.name, b.name)).map((host) => {
    const tile = el('button');
    tile.dataset.position = host.position;
    tile.tabIndex = dense ? -1 : 0;
    tiles.push(tile);
    return tile;
  });
  const wide = hosts.length > (dense ? 100 : 12);
  return el(wide ? 'div.rack.wide' : 'div.rack',
    el('h4', rack ? rackLabel(rack) : 'in no rack'), el('div.hosts', own));
}

function paintMap() {
  byId('view-name').textContent = VIEW_NAMES[shown.view];
  tiles.forEach(paintTile);
  highlightHosts(shown.matches);
  const load = (host) => host.loads[shown.view] ?? -1;
  fill(byId('hosts-by-load'), table(
    ['Host', 'Zone', 'Rack', '#Guests', 'In use'],
    [...shown.stage.hosts].sort((a, b) => load(b) - load(a) || inOrder(a.name, b.name)),
    (host) => hostRow(host, shown.view), 10));
}

const hostRow = (host, view) => [
  [hostLink(host.name), statesOf(host).map((state) => [' ', el('b.state', state)])],
  host.zone, host.racks.join(', '), number(host.guests.length), loadGauge(host, view),
];

function paintTile(tile) {
  const host = hostOfTile(tile);
  const percent = host.loads[shown.view];
  const states = statesOf(host);
  const severity = worstOf(host.findings);
  const unknown = isUnknown(host, shown.view);
  const unsure = isAtLeast(host, shown.view);
  const figure = percent === null
    ? (unknown ? '?' : '–') : `${unsure ? '≥' : ''}${percent}${dense ? '' : '%'}`;
  const guests = counted(host.guests.length, 'guest');
  const moves = [['in', arrivals], ['out', departures]]
    .filter(([, byHost]) => byHost.has(host.name))
    .map(([way, byHost]) => `${byHost.get(host.name).length} ${way}`);
  tile.className = ['host', level(percent), ...states].join(' ');
  tile.style.setProperty('--load', `${Math.min(percent ?? 0, 100)}%`);
  tile.title = [
    host.name,
    ...states,
    percent === null ? (unknown ? 'not known' : 'has none')
      : `${unsure ? 'at least ' : ''}${percent}% in use`,
    guests,
    ...moves,
    ...(severity ? [counted(host.findings.length, 'finding')] : []),
  ].join(', ');
  tile.setAttribute('aria-label', tile.title);
  if (dense) {
    fill(tile, host.down ? 'down' : figure, severity && mark(severity));
  } else {
    fill(tile,
      el('span.name', host.name), el('span.figure', figure),
      el('small', states.map((state) => [el('b.state', state), ' ']), [guests, ...moves].join(' · ')),
      severity && mark(severity));
  }
}

/** Fades all other hosts. With null, none is faded. */
function highlightHosts(positions) {
  shown.matches = positions;
  byId('zones').classList.toggle('filtered', positions !== null);
  for (const tile of tiles) {
    tile.classList.toggle('match', Boolean(positions?.has(Number(tile.dataset.position))));
  }
}

/** Of these elements, the one that is closest to the box in this direction. */
function nearest(elements, from, [dx, dy]) {
  const gap = (low, high, otherLow, otherHigh) => Math.max(otherLow - high, low - otherHigh, 0);
  let best = null;
  let least = Infinity;
  for (const element of elements) {
    const box = element.getBoundingClientRect();
    const ahead = dx ? (dx > 0 ? box.left - from.right : from.left - box.right)
      : (dy > 0 ? box.top - from.bottom : from.top - box.bottom);
    const aside = dx ? gap(from.top, from.bottom, box.top, box.bottom)
      : gap(from.left, from.right, box.left, box.right);
    // What is in line counts as closer than what is beside the line.
    if (ahead >= 0 && ahead + 4 * aside < least) {
      best = element;
      least = ahead + 4 * aside;
    }
  }
  return best;
}

/** Looks in the tile's own rack and then in the next, so as to measure few. */
function neighbour(tile, direction) {
  const from = tile.getBoundingClientRect();
  const others = [...byId('zones').querySelectorAll('.rack')].filter((rack) => !rack.contains(tile));
  const tilesOf = (rack) => rack?.querySelectorAll('.host') ?? [];
  return nearest(tilesOf(tile.closest('.rack')), from, direction)
    ?? nearest(tilesOf(nearest(others, from, direction)), from, direction);
}

function moveFocus(event) {
  const tile = event.target;
  if (!tile.matches('.host') || event.altKey || event.ctrlKey || event.metaKey) return;
  const find = {
    ArrowLeft: () => neighbour(tile, [-1, 0]),
    ArrowRight: () => neighbour(tile, [1, 0]),
    ArrowUp: () => neighbour(tile, [0, -1]),
    ArrowDown: () => neighbour(tile, [0, 1]),
    Home: () => tiles[0],
    End: () => tiles.at(-1),
  }[event.key];
  if (!find) return;
  event.preventDefault();
  find()?.focus();
}
