"""The scheduler's configuration, and what it needs of nova and Placement."""

from collections.abc import Iterator
from importlib import metadata

from oslo_utils import versionutils

from nova_sched_ext.checks import base
from nova_sched_ext.checks.scheduler import weighing
from nova_sched_ext.cloud import index

PLUGIN_NOT_ENABLED = base.Problem(
    'plugin-not-enabled',
    base.WARNING,
    'option',
    'Set the options that "nova-sched-ext check-config --suggest" prints for '
    "the scheduler's files. If it has them, give this command those files.",
)
HOOK_MISMATCH = base.Problem(
    'hook-mismatch',
    base.WARNING,
    'option',
    'Install a release of nova-sched-ext that supports this nova, or set '
    '[nova_sched_ext] placement_hook = false.',
)
PLACEMENT_TOO_OLD = base.Problem(
    'placement-too-old', base.FAILURE, 'service', 'Upgrade Placement.'
)
SMT_TRAIT_UNKNOWN = base.Problem(
    'smt-trait-unknown',
    base.FAILURE,
    'option',
    'Run "nova-sched-ext tag --apply", which creates the trait and sets it.',
)

#: For ``root_required`` and ``same_subtree``.
MIN_PLACEMENT_VERSION = '1.36'

_SECTION = 'filter_scheduler'


class SetupCheck(base.Check):
    title = 'Wiring'

    def cannot_run_without(self, cloud: index.Index) -> tuple[str, ...]:
        return (base.OPTIONS,)

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        for found in cloud.cloud.config_problems:
            # The weighing check finds this one in the options themselves.
            if found.code == weighing.WEIGHER_OUTVOTED.code:
                continue
            problem = base.Problem(
                found.code, found.severity, 'file', found.remedy
            )
            yield problem.at(
                found.location, found.message, file=found.file, line=found.line
            )
        enabled = cloud.listed(_SECTION, 'enabled_filters')
        ours = metadata.entry_points(group='nova_sched_ext.filters').names
        if enabled and ours.isdisjoint(enabled):
            yield PLUGIN_NOT_ENABLED.at(
                'enabled_filters',
                "It has none of the plugin's filters, so no rule protects new "
                'guests.',
            )
        if cloud.settings.placement_hook and cloud.cloud.hook_mismatches:
            yield HOOK_MISMATCH.at(
                'placement_hook',
                'The hook stays off: '
                + '; '.join(cloud.cloud.hook_mismatches),
            )
        yield from _placement(cloud)
        yield from weighing.findings(cloud)


def _placement(cloud: index.Index) -> Iterator[base.Finding]:
    version = cloud.cloud.placement_version
    parse = versionutils.convert_version_to_tuple
    if version and parse(version) < parse(MIN_PLACEMENT_VERSION):
        yield PLACEMENT_TOO_OLD.at(
            'placement',
            f'It offers microversion {version}, and the scheduler needs '
            f'{MIN_PLACEMENT_VERSION}.',
            version=version,
        )
    trait = cloud.smt_trait
    if (
        trait.startswith('CUSTOM_')
        and not cloud.lacks('placement')
        and trait not in cloud.cloud.custom_traits
        and not any(trait in p.traits for p in cloud.cloud.providers)
    ):
        yield SMT_TRAIT_UNKNOWN.at(
            'smt_trait',
            f'Placement does not know {trait}, so it rejects every request '
            'with a thread policy.',
        )
