gputape_layer(levels gputape_tracker)
