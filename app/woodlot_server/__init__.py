"""The service: HTTP, jobs, metadata and stored objects, on top of the library `woodlot`."""
