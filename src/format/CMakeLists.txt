file(GLOB event_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src events/*.def)
list(TRANSFORM event_files REPLACE "(.+)" "#include \"\\1\"\n")
list(JOIN event_files "" includes)
file(CONFIGURE OUTPUT ${GPUTAPE_GENERATED_DIR}/event_files.def CONTENT "${includes}")

gputape_layer(format gputape_base library_zstd)
gputape_tune_for_rows(gputape_format)
