"""Would nova place this guest on that host? Answered with no database.

``state`` holds the cloud in memory, and can move a guest and undo that.
``evaluator`` runs the cloud's own filters and weighers on that state, with
``candidates`` standing in for Placement and ``to_nova`` building nova's
objects. ``room`` counts how many more guests of one kind fit.
"""
