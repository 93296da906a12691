"""Turns a goal into moves. A solver proposes, and the evaluator decides.

1. ``plans.drafting`` opens a ``draft``, which judges and records each move,
   within the operator's ``limits`` and with a few ``cautions`` of its own.
2. A greedy plan sends each guest to the first of its ``destinations``.
   ``emptying`` does this for guests that must leave their hosts.
3. Unless that plan is plainly the best, ``solver`` looks for a better one:
   ``slots`` asks the evaluator where each kind of guest could go, ``program``
   has HiGHS choose how many go where within the hosts' ``sums``, and
   ``ordering`` makes those moves in the draft. A move that the draft refuses
   is ruled out, and HiGHS is asked again. A large cloud is solved in
   ``parts``.
4. ``plans.finish`` numbers the ``steps``, and lists the ``refusals`` of the
   guests that stay.
"""
