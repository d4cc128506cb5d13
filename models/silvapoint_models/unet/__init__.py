"""The default network and its operators."""
