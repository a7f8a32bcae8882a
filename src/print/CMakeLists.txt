gputape_layer(print gputape_format m)
