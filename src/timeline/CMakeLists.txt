gputape_layer(timeline gputape_tracker library_demangler library_yajl library_zlib Threads::Threads m)
gputape_registry(gputape_timeline importer importers)
