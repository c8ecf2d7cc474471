"""Records, statuses and Datasets, with their files and stores."""
