"""``cache_hosts``: keep what nova parses from unchanged database rows.

Every request reads every row that nova would. A parsed object is reused only
if what it came from is equal. ``updated_at`` proves nothing: MySQL keeps whole
seconds, so two writes in one second look like one.
"""
