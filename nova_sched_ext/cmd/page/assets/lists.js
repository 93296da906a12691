// The findings, the losses, the server groups and the plan.

function findingItem(finding, withHosts = true) {
  const {about, subject, name, project, hosts, related} = finding;
  const isHost = about === 'host';
  const item = el('div.finding',
    (withHosts || !isHost) && el('p.subject',
      `${about} `, el('b', isHost ? hostLink(subject) : name || subject),
      withHosts && !isHost && hosts.length > 0
        && [' on ', spaced(hosts.map((host) => hostLink(host.name)))],
      name && el('small.uuid', subject, project && `, project ${project}`)),
    el('p.message', finding.message),
    related.length > 0 && el('p.related', 'Hosts: ', few(related.map((host) => host.name), hostLink)),
    finding.commands.map((command) => el('pre', command)));
  item.dataset.subject = subject;
  return item;
}

const remedy = (kind) => el('p.remedy', el('b', 'Remedy: '), el('span', kind.remedy));

function drawFindings() {
  const {findings} = shown.stage;
  fill(byId('finding-list'), findings.map((kind) => {
    const items = el('div');
    const more = paged(kind.code, items, kind.items, (finding) => findingItem(finding), 10);
    const panel = el('div.panel.kind',
      el('h3', mark(kind.severity), ' ', el('span.code', kind.code), ' ',
        el('small', `${counted(kind.items.length, kind.severity)} · ${kind.check}`)),
      items, more, remedy(kind));
    panel.id = `finding-${kind.position}`;
    return panel;
  }));
}

function strandedGuests(loss) {
  return [
    loss.stranded.map(([code, names, meaning]) => el('p',
      few(names), ' would be stranded: ', explained(code, meaning))),
    loss.notJudged.length > 0 && el('p', 'Not judged: ', few(loss.notJudged)),
  ];
}

/** For a count of which a part is unknown. "At least 0" would say nothing. */
const atLeast = (count, instead) => (count ? `at least ${number(count)}` : instead);

function drawLosses() {
  const stranded = (loss) => loss.stranded.reduce((sum, [, names]) => sum + names.length, 0);
  for (const [unit, heading] of [['host', 'Host'], ['rack', 'Rack']]) {
    const losses = [...shown.stage.losses[unit]].sort((a, b) => stranded(b) - stranded(a));
    fill(byId(`losses-${unit}`), losses.length > 0 && table(
      [heading, '#Guests', '#Stranded', 'Which, and why'], losses,
      (loss) => [
        unit === 'host' ? hostLink(loss.lost) : loss.lost,
        number(loss.guests),
        loss.notJudged.length ? atLeast(stranded(loss), 'not judged') : number(stranded(loss)),
        strandedGuests(loss)],
      10));
  }
}

function membersByRack(group) {
  const members = group.members.map(([name, place]) => ({name, host: shown.stage.hosts[place]}));
  const rackOf = ({host}) => `${host.zone}, ${racksOf(host)}`;
  return sortedEntries(groupBy(members, rackOf)).map(([rack, inRack]) => el('div.members',
    el('small', rack),
    sortedEntries(groupBy(inRack, ({host}) => host.name)).map(([host, onHost]) => el('p',
      hostLink(host), ': ', few(onHost.map(({name}) => name).sort(inOrder))))));
}

function groupTable(groups, pageSize) {
  // A cell that is down may have more members.
  const count = (n) => (lacks('cell') ? atLeast(n, 'not known') : number(n));
  return table(['Group', 'Policy', '#Members', '#Most in one rack', 'Where they are'], groups, (group) => [
    [el('b', group.name), el('small.uuid', group.uuid),
      group.findings.map(({kind, position, message}) => el('span.line',
        mark(kind.severity), ' ', link(kind.code, {section: `finding-${position}`}),
        el('small.line', message)))],
    group.policy,
    count(group.members.length),
    count(group.worstLoss),
    el('div.spread', membersByRack(group)),
  ], pageSize);
}

function drawGroups() {
  const groups = [...shown.stage.groups].sort(
    (a, b) => b.findings.length - a.findings.length || inOrder(a.name, b.name));
  fill(byId('group-list'),
    groups.length ? groupTable(groups, 10) : el('p', 'This cloud has no server groups.'));
}

function moveKind({kind, stops}) {
  if (kind === 'evacuate') return [kind, el('b', ', restarts the guest')];
  if (stops === null && kind === 'cold') return [kind, el('b', ', may stop the guest')];
  return [kind, stops && el('b', ', stops the guest')];
}

function diskFate({disk, disk_gb: size}) {
  const amount = size > 0 ? `${number(size)} GiB ` : '';
  return {
    lost: el('b.harm', `${amount}lost: rebuilt from its image`),
    copied: `${amount}copied`,
    kept: 'kept on a volume or a shared pool',
    unknown: 'not known',
  }[disk];
}

function moveTable(moves, pageSize) {
  const headings = ['#Step', 'Guest', 'From', 'To', 'Kind', '#Memory', 'Disk', 'Project'];
  return table(headings, moves, (move) => [
    move.step,
    [el('span.guest', move.name),
      move.omission && el('span.line.omitted', mark('warning'), ` Left out: ${move.omission}`)],
    hostLink(move.source),
    hostLink(move.destination),
    moveKind(move),
    gib(move.memory_mb),
    diskFate(move),
    move.project,
  ], pageSize);
}

function drawMoves(pageSize) {
  const {moves} = data.plan;
  fill(byId('moves'), moves.length ? moveTable(moves, pageSize) : el('p', 'None.'));
}

function drawPlan() {
  const {unplaced} = data.plan;
  const touched = stages[0].hosts
    .filter((host) => changed.has(host.position))
    .sort((a, b) => inOrder(a.name, b.name));
  fill(byId('plan-hosts'), touched.length ? table(['Host', 'Before', 'After'], touched, (host) => [
    hostLink(host.name),
    ...stages.map((stage) => loadGauge(stage.hosts[host.position])),
  ], 10) : el('p', 'No host changes.'));
  drawMoves();
  fill(byId('unplaced'), unplaced.length > 0 && [
    el('h3', 'Guests that the plan could not place'),
    table(['Guest', 'Stays on', 'Why'], unplaced,
      (left) => [left.name, left.host && hostLink(left.host), explained(left.code, left.why)]),
  ]);
}
