"""The templates, the style sheet and the scripts of the page."""
