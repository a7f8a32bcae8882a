gputape_layer(live gputape_analysis gputape_timeline library_lz4 Threads::Threads)
