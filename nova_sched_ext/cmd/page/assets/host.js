// The inside of one host.

function openHost(host) {
  const dialog = byId('host');
  const name = el('h2', host.name);
  name.id = 'host-name';
  const {stage} = shown;
  fill(dialog, el('div.inside',
    el('div.title', name, spaced(statesOf(host).map((state) => el('b.state', state))),
      el('span.stage-name', stageName()),
      button('close', 'Close', () => go({host: null}))),
    el('p.hint', whereabouts(host).join(' · ')),
    host.disabledReason ? el('p', `Reason for disabling it: ${host.disabledReason}`) : null,
    host.cellDisabled && el('p', 'Its cell is disabled, so it takes no new guests.'),
    part('Findings', hostFindings(host, stage)),
    part('Resources', resourceTable(host)),
    part('NUMA nodes', numaNodes(host)),
    part('Devices', deviceTables(host)),
    part('Moves', hostMoves(host)),
    part('Guests', guestTable(host)),
    part('Room for', roomOn(host, stage))));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  dialog.querySelector('.close').focus();
  dialog.querySelector('mark')?.scrollIntoView({block: 'center'});
}

function part(heading, content) {
  if (!content) return null;
  const element = el('div.part', el('h3', heading), content);
  element.dataset.part = heading;
  return element;
}

function whereabouts(host) {
  return [
    `Zone ${host.zone}`,
    racksOf(host),
    !numaUnread(host) && `cell ${host.cell}`,
    host.service !== host.name && `node of ${host.service}`,
    host.aggregates.length && `aggregates ${host.aggregates.join(', ')}`,
  ].filter(Boolean);
}

function hostFindings(host, stage) {
  const loss = stage.hostLosses.get(host.service);
  const kinds = [...groupBy(host.findings, (finding) => finding.kind)];
  if (!kinds.length && !loss) return null;
  return [
    kinds.map(([kind, findings]) => el('div.kind',
      el('h4', mark(kind.severity), ' ', kind.code, ' ', el('small', kind.severity)),
      findings.map((finding) => findingItem(finding, false)),
      remedy(kind))),
    loss && el('div.kind',
      el('h4', mark(loss.stranded.length ? 'failure' : 'unknown'), ' If this host is lost'),
      strandedGuests(loss)),
  ];
}

function amounts(name, used, capacity) {
  if (name === 'MEMORY_MB') return [gib(used), gib(capacity)];
  const unit = name === 'DISK_GB' ? ' GiB' : '';
  return [number(used) + unit, number(capacity) + unit];
}

function resourceTable(host) {
  if (!host.inPlacement) return el('p', 'Not known: Placement gave no record of this host.');
  return host.resources.length > 0 && [
    table(['Resource', '#In use', '#Capacity', 'Load'], host.resources,
      ([name, used, capacity, percent, pool]) => [
        [resourceName(name), pool && el('small', ` shared from ${pool}`)],
        ...amounts(name, used, capacity), gauge(percent, name === 'VCPU' && host.cpuUnsure)]),
    VIEW_NAMES.busy && el('p.busy', `${VIEW_NAMES.busy}: `, loadGauge(host, 'busy')),
    host.cpuUnsure && el('p.hint',
      'The CPU load is not judged. This host has pinned guests and no dedicated CPUs, '
      + 'so it may be fuller than Placement knows, and the APIs do not show its real CPUs.'),
    host.legacy && el('p.hint',
      'This is a legacy host: it offers the same CPUs to pinned and floating guests. '
      + 'While it has a pinned guest, its CPU load is measured against its real CPUs.'),
  ];
}

function cpusOf(set) {
  return set.split(',').filter(Boolean).flatMap((range) => {
    const [first, last = first] = range.split('-').map(Number);
    return Array.from({length: last - first + 1}, (_, offset) => first + offset);
  });
}

function numaNodes(host) {
  if (numaUnread(host)) {
    return el('p', 'Not judged: the APIs do not show NUMA nodes, CPU sets or PCI devices.');
  }
  if (!host.numaNodes.length) return el('p', 'This host reports no NUMA topology.');
  const owners = groupBy(
    host.guests.flatMap((guest) => cpusOf(guest.pins).map((cpu) => [cpu, guest.name])),
    ([cpu]) => cpu);
  return host.numaNodes.map((node) => numaNode(node, owners, host));
}

function numaNode(node, owners, {legacy, guests: residents}) {
  const labels = {
    free: 'free to pin',
    shared: legacy ? 'shared, or free to pin' : 'shared',
    pinned: 'pinned',
    clashing: 'pinned, but not to one guest alone',
  };
  // On a legacy host the shared CPUs are the free ones too.
  const uses = Object.keys(labels).filter((use) => !(legacy && use === 'free'));
  const useOf = new Map(uses.flatMap((use) => cpusOf(node[use]).map((cpu) => [cpu, use])));
  const inCores = new Set(node.cores.flat());
  const cores = [
    ...node.cores.map((core) => core.filter((cpu) => useOf.has(cpu))),
    ...[...useOf.keys()].filter((cpu) => !inCores.has(cpu)).map((cpu) => [cpu]),
  ].filter((core) => core.length).sort((a, b) => a[0] - b[0]);
  const square = (cpu) => {
    const element = el(`span.cpu.${useOf.get(cpu)}`, cpu);
    const guests = (owners.get(cpu) ?? []).map(([, name]) => name);
    element.title = [`CPU ${cpu}: ${labels[useOf.get(cpu)]}`, ...guests].join(', ');
    return element;
  };
  const holders = (sizeKb) => residents.flatMap((guest) => guest.pages
    .filter(([id, size]) => id === node.id && size === sizeKb)
    .map(([, , megabytes]) => `${guest.name} has ${number(megabytes * 1024 / sizeKb)}`));
  return el('div.numa-node',
    el('h4', `NUMA node ${node.id}`),
    el('div.cores', cores.map((core) => el('span.core', core.map(square)))),
    el('p.legend', uses.filter((use) => node[use]).map((use) => el('span',
      el(`i.cpu.${use}`), `${cpusOf(node[use]).length} ${labels[use]} (${node[use]})`))),
    el('p.hint', `Memory: ${gib(node.memory[1])}, of which guests bound to this node have ${gib(node.memory[0])}.`),
    node.pages.map(([sizeKb, used, total, reserved]) => el('p.pages',
      `Huge pages of ${sizeKb >= 2 ** 20 ? gib(sizeKb / 1024) : `${number(sizeKb / 1024)} MiB`}: `,
      el('b', `${number(used)} of ${number(total)}`), ' in use',
      reserved > 0 && `, and ${number(reserved)} reserved for the host`,
      holders(sizeKb).length > 0 && [': ', holders(sizeKb).join(', ')])));
}

function deviceTables(host) {
  return host.devices.length + host.pci.length > 0 && [
    host.devices.length > 0 && table(
      ['Provider', 'Class', 'Owner', '#In use', 'Load'], host.devices,
      ([name, used, capacity, percent, provider, owner]) => [
        provider, name, owner ?? 'not known', `${number(used)} of ${number(capacity)}`, gauge(percent)]),
    host.pci.length > 0 && table(
      ['PCI vendor and product', '#NUMA node', '#Free'], host.pci, (pool) => pool),
  ];
}

function hostMoves(host) {
  const moves = madeMoves.filter(
    (move) => move.source === host.name || move.destination === host.name);
  return moves.length > 0 && moveTable(moves);
}

function guestTable(host) {
  if (!host.guests.length) return el('p', 'None.');
  const query = searchText();
  const sought = (guest) => Boolean(query) && guestMatches(guest, query);
  const guests = [...host.guests].sort((a, b) => sought(b) - sought(a) || inOrder(a.name, b.name));
  return table(['Guest', 'Project', 'Flavor', 'State', 'Pinned CPUs'], guests, (guest) => [
    [el(sought(guest) ? 'mark.guest' : 'span.guest', guest.name), el('small.uuid', guest.uuid)],
    guest.project,
    [guest.flavor, el('small.line', `${counted(guest.vcpus, 'vCPU')}, ${gib(guest.memory)}`)],
    guest.state,
    guest.pins || (numaUnread(host) && 'not known'),
  ]);
}

function roomOn(host, stage) {
  // The count of an Ironic host is that of all its nodes together.
  if (host.service !== host.name) return null;
  const room = stage.room.filter(([, counts]) => counts[host.position]);
  const faults = new Set(host.findings.filter(({about}) => about === 'host').map(({kind}) => kind.code));
  return room.length > 0 && [
    el('p', spaced(room.map(
      ([flavor, counts]) => el('span.chip', el('b', number(counts[host.position])), ' × ', flavor)))),
    faults.size > 0 && el('p.caveat', mark('warning'),
      ` This is what the scheduler would place here. It does not allow for the findings above (${
        [...faults].join(', ')}), so mend those before you count on this room.`),
  ];
}
