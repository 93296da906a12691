"""Sphinx configuration."""

project = 'nova-sched-ext'
extensions = ['oslo_config.sphinxext']
html_show_copyright = False
html_theme_options = {'description': 'A scheduler plugin for OpenStack Nova'}
