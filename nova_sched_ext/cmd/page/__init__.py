"""The page that ``overview`` writes.

``answers`` asks what ``audit`` and ``capacity`` ask, and ``forecast`` compares
two such answers for a plan. ``render`` puts the summary into
``assets/page.html``, and adds the records of ``hosts`` and ``records`` as
JSON, from which the scripts in ``assets`` build the long lists.
"""
