"""Pictures of results, and the HTML and JSON reports that hold them."""
