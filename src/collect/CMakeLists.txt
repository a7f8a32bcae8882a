gputape_layer(collect gputape_timeline gputape_inject library_libdw Threads::Threads)
