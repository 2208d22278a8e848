"""The source of rows: pieces of the data, in this process or on Dask's workers."""
