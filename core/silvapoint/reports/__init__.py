"""Pages, tables and pictures, for the reports of every tool."""
