"""Long work, queued in the database and run in a child process. It knows no domain."""
