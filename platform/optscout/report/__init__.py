"""A study's verdict, figures, tables and HTML page."""
