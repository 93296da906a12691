"""Users' text stays text."""

import hypothesis
from hypothesis import strategies as st
from prometheus_client import parser

from nova_sched_ext.cmd.printing import gauges
from nova_sched_ext.cmd.printing import output


@hypothesis.given(st.text(st.characters(), max_size=8))
@hypothesis.example('\x1b[31m\n\r\x85\u2028\ud800')
def test_a_cell_is_one_printable_line(name):
    lines = output.format_table([f'h{name}'], [[name]]).split('\n')
    assert len(lines) == 5
    assert all(line.isprintable() for line in lines)


def test_a_label_keeps_its_text(capsys):
    name = 'é"\\ | [red]}'
    gauges.print_gauges([gauges.Gauge('g', 'Help.', ['l'], {(name,): 2})])
    (family,) = parser.text_string_to_metric_families(capsys.readouterr().out)
    assert [sample[:3] for sample in family.samples] == [
        ('nova_sched_ext_g', {'l': name}, 2)
    ]
