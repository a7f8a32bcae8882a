gputape_layer(writing gputape_levels)
