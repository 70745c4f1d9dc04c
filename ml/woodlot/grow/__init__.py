"""The one grower, from binning to a finished tree."""
