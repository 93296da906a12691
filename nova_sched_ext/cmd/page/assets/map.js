// The map of zones, racks and hosts.

// Above this many, a host is a small square without its name.
const MOST_NAMED_HOSTS = 120;
const VIEW_NAMES = {
  fullest: 'Fullest resource', cpu: 'CPU', memory: 'Memory', disk: 'Disk', devices: 'Devices',
};

const dense = data.hosts.length > MOST_NAMED_HOSTS;
const pciUnread = data.gaps.includes('host-topology') || data.gaps.includes('hardware');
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
    if (tile) openHost(hostOfTile(tile));
  });
  map.addEventListener('keydown', moveFocus);
  map.addEventListener('focusin', ({target}) => {
    // Thousands of hosts share one stop of the Tab key.
    if (dense && target.matches('.host')) {
      tabStop.tabIndex = -1;
      tabStop = target;
      tabStop.tabIndex = 0;
    }
  });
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
  highlightHosts(shown.hosts);
}

function paintTile(tile) {
  const host = hostOfTile(tile);
  const percent = host.loads[shown.view];
  const states = statesOf(host);
  const severity = worstOf(host.findings);
  // Placement does not count the devices of nova's PCI pools.
  const unknown = !host.inPlacement || (
    shown.view === 'devices' && (host.pci.length || pciUnread));
  const figure = percent === null ? (unknown ? '?' : '–') : `${percent}${dense ? '' : '%'}`;
  const guests = counted(host.guests.length, 'guest');
  const moves = [['in', arrivals], ['out', departures]]
    .filter(([, byHost]) => byHost.has(host.name))
    .map(([way, byHost]) => `${byHost.get(host.name).length} ${way}`);
  tile.className = ['host', level(percent), ...states].join(' ');
  tile.style.setProperty('--load', `${Math.min(percent ?? 0, 100)}%`);
  tile.title = [
    host.name,
    ...states,
    percent === null ? (unknown ? 'not known' : 'has none') : `${percent}% in use`,
    guests,
    ...moves,
    ...(severity ? [counted(host.findings.length, 'finding')] : []),
  ].join(', ');
  tile.setAttribute('aria-label', tile.title);
  if (dense) {
    fill(tile, host.down ? 'down' : states.length ? 'off' : figure, severity && mark(severity));
  } else {
    fill(tile,
      el('span.name', host.name), el('span.figure', figure),
      el('small', states.map((state) => [el('b.state', state), ' ']), [guests, ...moves].join(' · ')),
      severity && mark(severity));
  }
}

/** Fades all other hosts. With null, none is faded. */
function highlightHosts(positions) {
  shown.hosts = positions;
  byId('zones').classList.toggle('filtered', positions !== null);
  for (const tile of tiles) {
    tile.classList.toggle('match', Boolean(positions?.has(Number(tile.dataset.position))));
  }
}

function moveFocus(event) {
  const from = tiles.indexOf(event.target);
  if (from < 0 || event.altKey || event.ctrlKey || event.metaKey) return;
  const rack = event.target.parentElement;
  const columns = getComputedStyle(rack).gridTemplateColumns.split(' ').length;
  const to = {
    ArrowLeft: from - 1,
    ArrowRight: from + 1,
    ArrowUp: from - columns,
    ArrowDown: from + columns,
    Home: 0,
    End: tiles.length - 1,
  }[event.key];
  if (to === undefined) return;
  event.preventDefault();
  tiles[Math.max(0, Math.min(to, tiles.length - 1))].focus();
}
