colxchg_add_c_test(threads_test.c)
colxchg_add_c_test(hosts_test.c)
target_compile_definitions(hosts_test PRIVATE "SHARED_LIBRARY=\"$<TARGET_FILE:colxchg>\"")
add_dependencies(hosts_test colxchg)

if(NOT COLXCHG_SANITIZE)
  return()
endif()
include(CheckCSourceRuns)
set(CMAKE_REQUIRED_FLAGS -fsanitize=thread)
check_c_source_runs("int main(void) { return 0; }" COLXCHG_THREAD_SANITIZER_RUNS)
if(NOT COLXCHG_THREAD_SANITIZER_RUNS)
  message(STATUS "colxchg: ThreadSanitizer does not run here, so its tests are skipped")
  return()
endif()

# It cannot share a build with ASan. Without optimisation, its own takes the least time.
add_executable(races_test threads_test.c ${support})
colxchg_add_sources(races_test PRIVATE)
target_include_directories(races_test PRIVATE ../support)
target_include_directories(races_test SYSTEM PRIVATE "${CMOCKA_INCLUDE_DIR}")
target_compile_options(races_test PRIVATE -O0 -g1 -fsanitize=thread)
target_link_options(races_test PRIVATE -fsanitize=thread)
target_link_libraries(races_test PRIVATE "${CMOCKA_LIBRARY}")
set_target_properties(races_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# A real driver synchronises in ways that the sanitizer cannot see, so devices are only simulated.
add_test(NAME races_test COMMAND races_test)
set_tests_properties(races_test PROPERTIES ENVIRONMENT "${simulated};TSAN_OPTIONS=halt_on_error=1")
