"""What every domain stands on: settings, database, storage, errors and routing."""
