"""Native dispatch, the thread pool and the memory pool."""
