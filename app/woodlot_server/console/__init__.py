"""The web console: static pages that call the public API from the browser."""
