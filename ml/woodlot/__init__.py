"""The engine. It knows nothing of HTTP, SQL or storage."""
