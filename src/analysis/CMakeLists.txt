gputape_layer(analysis gputape_print gputape_timeline m)
gputape_registry(gputape_analysis view views)
