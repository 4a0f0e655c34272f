"""Jobs from files to files, one at a time or as the rows of a manifest."""
