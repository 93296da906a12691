"""The nova releases whose behaviour the fast paths are known to match."""

import functools
import re

from nova import version

from nova_sched_ext.scheduler import filter_facts

#: Add a release only after the whole suite, and the long form of the NUMA
#: differential test, have passed on it.
TESTED = range(31, 35)

_PACKAGES = 'nova.scheduler.filters.', 'nova.scheduler.weights.'


def installed() -> str:
    release: str = version.version_info.release_string()
    return release


@functools.cache
def is_tested(release: str) -> bool:
    major = re.match(r'\d+', release)
    # pbr numbers nova's master branch N.1.0.devM until N+1 is released.
    ahead = release.startswith(f'{TESTED[-1]}.1.0.dev')
    return major is not None and int(major[0]) in TESTED and not ahead


def is_upstream(cls: type) -> bool:
    """Whether a filter or a weigher is nova's own, and unpatched."""
    # The name must be known, because vendors add files to nova's folders. A
    # patched method may copy ``__module__``, but its globals give it away.
    return (
        cls.__module__.startswith(_PACKAGES)
        and cls.__name__ in filter_facts.STEPS
        and all(
            getattr(member, '__globals__', {}).get('__name__')
            == base.__module__
            for base in cls.__mro__
            if base.__module__.startswith(_PACKAGES)
            for member in vars(base).values()
            if callable(member)
        )
    )
