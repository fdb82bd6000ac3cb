"""Who may talk to whom: graphs and their spanning trees."""
