gputape_layer(live gputape_tracks gputape_timeline library_lz4 Threads::Threads)
