"""The prediction routes of other servers, so that their callers change only a URL."""
