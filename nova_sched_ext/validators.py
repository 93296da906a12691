"""Extra spec validators for nova-api.

An import error here would break nova's own validators too, so this module
imports nothing else of the plugin.
"""

from nova.api.validation.extra_specs import base


def register() -> list[base.ExtraSpecValidator]:
    return [
        base.ExtraSpecValidator(
            name='trait{group}:COMPUTE_SMT',
            description='Require or forbid simultaneous multithreading.',
            value={'type': str, 'enum': ['required', 'forbidden']},
            parameters=[
                {'name': 'group', 'pattern': r'([a-zA-Z0-9_-]{1,64})?'}
            ],
        ),
        base.ExtraSpecValidator(
            name='spread:max_per_failure_domain',
            description=(
                'The most members of the server group that one failure '
                'domain may hold.'
            ),
            value={'type': int, 'min': 1},
        ),
    ]
