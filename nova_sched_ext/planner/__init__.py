"""Turns a goal into moves. A solver proposes, and the evaluator decides.

To follow a plan, start at its module in ``goals``.

1. ``plans.drafting`` opens a ``draft``, which judges and records each move,
   within the operator's ``limits`` and a few ``extra_constraints``.
2. A greedy plan sends each guest to the first of its ``destinations``.
   ``emptying`` does this for guests that must leave their hosts.
3. Unless that plan is plainly the best, ``solver`` looks for a better one:
   ``neighbourhood`` asks the evaluator where each kind of guest could go,
   ``milp`` has HiGHS choose how many go where, and ``ordering`` makes those
   moves in the draft. A move that the draft refuses is ruled out, and HiGHS
   is asked again. A large cloud is solved in ``parts``.
4. ``plans.finish`` numbers the ``steps``, and lists the ``refusals`` of the
   guests that stay.
"""
