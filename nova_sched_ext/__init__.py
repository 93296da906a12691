"""A nova scheduler plugin for CPU accounting, SMT, vGPUs and spreading.

The plugin is ``filters``, ``weights``, ``prefilters``, ``scheduler`` and
``policy``. The other packages are tools, which nova-scheduler never loads.
"""
