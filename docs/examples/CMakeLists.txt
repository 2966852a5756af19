add_executable(round_trip round_trip.c)
target_link_libraries(round_trip PRIVATE colxchg::colxchg)
add_custom_target(demo COMMAND round_trip USES_TERMINAL)
