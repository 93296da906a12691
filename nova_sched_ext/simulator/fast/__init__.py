"""``simulate --fast``: the scheduler with the evaluator's cloud behind it.

The real simulator spends most of its time in Placement and in nova's
databases. Here the evaluator answers in their place: ``placement.py`` has its
allocation candidates, ``hosts.py`` its hosts, and ``services.py`` the other
reads. Nova's SchedulerManager, the plugin and the conductor in ``play/`` run
unchanged, so a request ends on the same host or with the same fault.
"""
