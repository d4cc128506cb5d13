"""The tools that map tree species. They import their work on use, to keep other commands quick."""
