gputape_layer(tracker gputape_format m)
