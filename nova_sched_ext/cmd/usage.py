"""``--usage`` and ``--usage-query``"""

import argparse

from nova_sched_ext import errors
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress


def added(args: argparse.Namespace, cloud: model.Cloud) -> model.Cloud:
    """The cloud with the measurements of ``--usage``, if there are any."""
    source = getattr(args, 'usage', None)
    query = getattr(args, 'usage_query', None)
    is_url = (source or '').lower().startswith(('http://', 'https://'))
    if query is not None and not is_url:
        raise errors.Error('--usage-query goes with a URL as --usage.')
    if source is None:
        return cloud
    # These load numpy and requests, which most runs do not need.
    from nova_sched_ext.cloud.analysis import cpu_use
    from nova_sched_ext.cloud.usage import matching
    from nova_sched_ext.cloud.usage import prometheus
    from nova_sched_ext.cloud.usage import reply

    # A URL, even a mistyped one, may hold a password.
    name = '--usage' if is_url or '@' in source else f'--usage {source}'
    try:
        # maintain reads the cloud for each batch, and one of the guests that
        # it moves may be Prometheus itself. So the series are read only once.
        if is_first := 'usage_reply' not in args:
            progress.show('Reading CPU use')
            args.usage_reply = (
                prometheus.read(source, query, progress.show)
                if is_url
                else reply.load(source)
            )
        cloud, warnings = matching.added(cloud, args.usage_reply.series)
    except errors.Error as error:
        raise errors.Error(f'{name}: {error}.') from None
    if is_first:
        said = dict.fromkeys(args.usage_reply.warnings)
        warnings += [f'Prometheus warns: {each}' for each in said]
        output.warn(warnings + cpu_use.CPUUse(index.Index(cloud)).notes())
    return cloud
