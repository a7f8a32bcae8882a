gputape_layer(collect gputape_analysis gputape_print gputape_writing gputape_timeline gputape_inject
              library_libdw library_libelf Threads::Threads)
