"""``cache_hosts``: reuse what nova parsed from unchanged database rows.

Every request still reads every row that nova would, and reuses a parsed object
only if its whole row is unchanged. ``updated_at`` cannot show that: MySQL
keeps whole seconds, so two writes in one second look like one.
"""
